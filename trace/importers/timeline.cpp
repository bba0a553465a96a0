#include "trace/importers/timeline.hpp"

#include <algorithm>

namespace copyplan::trace {

void Timeline::put(Slots& slots, const Slot& slot, const Merged& part) {
  const auto [found, is_new] = slots.try_emplace(slot, part);
  if (is_new) return;
  Span& span = found->second.span;
  const Seconds end = std::max(span.start + span.length, part.span.start + part.span.length);
  span.start = std::min(span.start, part.span.start);
  span.length = end - span.start;
  span.busy += part.span.busy;
  span.waited += part.span.waited;
  span.calls += part.span.calls;
  span.bytes += part.span.bytes;
  if (part.heaviest > found->second.heaviest) {
    found->second.heaviest = part.heaviest;
    span.group = part.span.group;
  }
}

void Timeline::add(const Span& span, Operation operation) {
  const auto microseconds = static_cast<std::uint64_t>(std::clamp(span.start.count() * 1e6, 0.0, 1e18));
  put(slots_, {span.process, operation, microseconds >> doublings_}, {span, span.busy + span.waited});
  // After 63 doublings each process has one span an operation, which cannot be merged further.
  while (slots_.size() > most_spans && doublings_ < 63) {
    Slots wider;
    for (const auto& [slot, merged] : slots_) {
      const auto& [process, its_operation, number] = slot;
      put(wider, {process, its_operation, number / 2}, merged);
    }
    slots_ = std::move(wider);
    ++doublings_;
  }
}

std::vector<Span> Timeline::spans() const {
  std::vector<Span> all;
  all.reserve(slots_.size());
  for (const auto& [slot, merged] : slots_) all.push_back(merged.span);
  std::ranges::stable_sort(all, {}, &Span::start);
  return all;
}

}  // namespace copyplan::trace
