#include "trace/importers/enclosing_ranges.hpp"

#include <tuple>

namespace copyplan::trace {

EnclosingRanges::EnclosingRanges(sql::Database& database)
    : next_{database,
            "SELECT process, thread, start, end, kind, file, line, function FROM ranges "
            "ORDER BY 1, 2, 3, 4 DESC, 5, 6, 7, 8"},
      more_{next_.step()} {}

void EnclosingRanges::open_ranges_until(std::int64_t time) {
  constexpr std::size_t deepest = 1000;
  for (; more_; more_ = next_.step()) {
    const Thread thread{next_.integer(0), next_.integer(1)};
    const Interval range{next_.integer(2), next_.integer(3)};
    if (std::tie(thread.process, thread.id, range.start) > std::tie(thread_.process, thread_.id, time))
      return;
    if (thread != thread_ || range.end < time) continue;
    std::deque<Range>& stack = open_.at(next_.integer(4));
    while (!stack.empty() && stack.back().end < range.end) stack.pop_back();
    if (stack.size() == deepest) stack.pop_front();
    stack.push_back({range.end,
                     {.file = std::string{next_.text(5)},
                      .line = static_cast<std::uint32_t>(next_.integer(6)),
                      .function = std::string{next_.text(7)}}});
  }
}

Site EnclosingRanges::site_of(Thread thread, Interval call) {
  if (thread != thread_) open_ = {};
  thread_ = thread;
  // Times are rounded and come from several clocks, so a call may stick out of its range. Its middle will
  // not.
  const std::int64_t middle = call.start + (call.end - call.start) / 2;
  for (std::deque<Range>& stack : open_) {
    while (!stack.empty() && stack.back().end < middle) stack.pop_back();
  }
  open_ranges_until(middle);

  const auto& [frames, annotations, operators] = open_;
  if (!frames.empty()) return frames.back().site;
  if (operators.empty()) return annotations.empty() ? Site{} : annotations.back().site;
  // The outermost operator is the one that the user called: aten::to, and not its aten::copy_.
  Site site = operators.front().site;
  if (!annotations.empty()) site.function += " in " + annotations.back().site.function;
  return site;
}

}  // namespace copyplan::trace
