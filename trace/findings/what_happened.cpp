#include <fmt/core.h>

#include "base/text.hpp"
#include "trace/findings/wording.hpp"

namespace copyplan::trace {
namespace {

class Description {
 public:
  explicit Description(const Evidence& evidence)
      : evidence_{evidence}, calls_{evidence.loss.calls}, copy_{typical_copy(evidence.group)} {}

  std::string text() const {
    switch (evidence_.loss.cause) {
      case Cause::not_pinned:
        return moved(up() ? "from pageable memory" : "into pageable memory");
      case Cause::page_faults:
        return moved("into new memory");
      case Cause::degraded_link:
        return moved(up() ? "from pinned memory" : "into pinned memory");
      case Cause::many_small_copies:
        return small_copies();
      case Cause::queued_work:
        return wait();
      case Cause::pinned_each_time:
        return fmt::format("{} pinned and freed again {} times, at {} each",
                           calls_.bytes > 0 ? size_each() : "memory", format_count(count()),
                           format_time(calls_.time_each()));
      case Cause::duplicate:
        return fmt::format("{} of bytes that had gone {} before", copies(), way());
      case Cause::round_trip:
        return fmt::format("{} of bytes that had come {} unchanged", copies(), up() ? "down" : "up");
      case Cause::implicit_transfer:
        return fmt::format("{} that no call asks for, of a buffer backed by host memory", copies());
      case Cause::no_overlap:
        return fmt::format("{} in turn with kernels, where both could run at once", copies());
    }
    return {};
  }

 private:
  bool up() const { return copy_.direction == Direction::h2d; }
  std::string_view way() const { return up() ? "up" : "down"; }
  std::uint64_t count() const { return whole_number(std::max(calls_.calls, 1.0)); }
  std::string size_each() const {
    const Bytes size = whole_number(calls_.bytes / std::max(calls_.calls, 1.0));
    const Group& group = evidence_.group;
    const bool exact = group.bytes % group.calls == 0 && group.bytes / group.calls == size;
    return (exact ? "" : "about ") + format_size(size);
  }

  // "a download of 4 B", "31,000 uploads of about 64 B".
  std::string copies() const {
    if (count() == 1) return fmt::format("{} of {}", up() ? "an upload" : "a download", size_each());
    return fmt::format("{} {}loads of {}", format_count(count()), way(), size_each());
  }

  std::string wait() const {
    std::string text =
        fmt::format("waits {} in {}, for {} queued before {}", format_time(calls_.time), copies(),
                    evidence_.has_kernels ? "kernels" : "work", count() == 1 ? "it" : "them");
    const Seconds own = Portion::of(evidence_.group).time_each();
    if (own <= Seconds{}) return text;
    return fmt::format("{}; {} copy itself takes {}", text, count() == 1 ? "the" : "each", format_time(own));
  }

  std::string moved(std::string_view memory) const {
    const Loss& loss = evidence_.loss;
    std::string text = fmt::format("{} {}{} {}", format_size(whole_number(calls_.bytes)), way(),
                                   loss.inferred ? ", as if" : "", memory);
    if (calls_.time > Seconds{}) {
      text += fmt::format("{} {}", loss.estimated ? ", which goes at" : " at",
                          format_rate(calls_.bytes / calls_.time.count()));
    }
    const Prices* const prices = evidence_.prices;
    if (!prices) return text;
    const auto best = prices->at_best(copy_);
    if (!best || (!loss.estimated && *best >= Portion::of(evidence_.group).time_each())) return text;
    return fmt::format("{}; this {} does {}", text,
                       prices->profile().device.kind == DeviceKind::gpu ? "link" : "device",
                       format_rate(copy_.bytes, *best));
  }

  std::string small_copies() const {
    const std::uint64_t parts = copy_.rows.value_or(copy_.pieces.value_or(1));
    std::string text = copies();
    if (parts > 1) {
      return fmt::format("{}, in {} of {}, at {}", text, copy_.rows ? "rows" : "pieces",
                         format_size(copy_.bytes / parts),
                         format_rate(whole_number(calls_.bytes), calls_.time));
    }
    PlanRequest joined = copy_;
    joined.bytes = std::max<Bytes>(whole_number(calls_.bytes), 1);
    if (evidence_.group.memory == HostMemory::pinned) joined.memory = Memory::pinned;
    if (!evidence_.prices) return text;
    const auto once = evidence_.prices->plain(joined);
    return once ? fmt::format("{}; one call for all would take {}", text, format_time(*once)) : text;
  }

  const Evidence& evidence_;
  const Portion& calls_;
  PlanRequest copy_;
};

}  // namespace

std::string what_happened(const Evidence& evidence) { return Description{evidence}.text(); }

}  // namespace copyplan::trace
