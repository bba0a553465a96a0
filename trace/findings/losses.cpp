#include "trace/findings/losses.hpp"

#include <cmath>

namespace copyplan::trace {
namespace {

// Fewer bytes are equal by chance too often: a flag, a count, a few zeros.
constexpr Bytes least_compared = 4 * KiB;

// Joining fewer calls is not worth a change.
constexpr double least_joined = 16;
// Without a profile, up to this size a call's overhead is taken for most of its time. With one, up to the
// second it may be.
constexpr Bytes surely_small = 32 * KiB;
constexpr Bytes possibly_small = 512 * KiB;
// A small copy that takes this many times its usual time was held up by something that joining would not end.
constexpr double held_up = 4;

// Nearer than this, two times cannot be told apart from the host's changing pace.
constexpr double clearly_slower = 1.5;
// From PCIe 5 down to PCIe 3, which another host may well have.
constexpr double slower_than_any_link = 5;

// Even an idle stream takes some microseconds to say so.
constexpr Seconds least_wait{20e-6};

// A buffer or two is replaced in any program.
constexpr std::uint64_t least_repeats = 3;

Seconds at_least_zero(Seconds time) { return std::max(time, Seconds{}); }

// Whether a time is nearer, by ratio, to the slower of two that differ.
bool matches_slower(Seconds time, std::optional<Seconds> faster, std::optional<Seconds> slower) {
  return faster && slower && *slower > *faster * clearly_slower &&
         time.count() > std::sqrt(faster->count() * slower->count());
}

class CopyLosses {
 public:
  CopyLosses(const Trace& trace, const Group& group, const Prices* prices, DeviceMatch match)
      : trace_{trace}, group_{group}, prices_{prices}, likeness_{match}, copy_{typical_copy(group)} {
    if (group.memory == HostMemory::pinned) copy_.memory = Memory::pinned;
    all_.time += unmeasured_time();
    left_ = all_;
  }

  GroupLosses take() && {
    add_wait();
    if (group_.shape == Shape::implicit) {
      add_implicit();
    } else {
      add_needless(Cause::round_trip, group_.round_trip);
      add_needless(Cause::duplicate, group_.duplicate);
      if (!add_small_calls() && !add_small_parts() && !add_pageable_memory()) add_slow_link();
      add_no_overlap();
    }
    return std::move(found_);
  }

 private:
  std::optional<Seconds> plain(const PlanRequest& copy) const {
    return prices_ ? prices_->plain(copy) : std::nullopt;
  }
  std::optional<Seconds> plain_from(Memory memory) const { return plain(with_memory(copy_, memory)); }
  std::optional<Seconds> call_overhead() const {
    return plain({.bytes = 1, .direction = copy_.direction, .memory = copy_.memory});
  }

  // What the profile gives for moving the bytes of the calls that were not timed.
  Seconds unmeasured_time() const {
    const auto each = plain(copy_);
    if (group_.untimed.calls == 0 || !each) return {};
    const Seconds moving = *each - call_overhead().value_or(Seconds{});
    // What was timed of an implicit upload is the buffer's creation, and the bytes move at a later launch.
    const bool moves_later = group_.shape == Shape::implicit && copy_.direction == Direction::h2d;
    return at_least_zero(moving * static_cast<double>(group_.untimed.calls) -
                         (moves_later ? Seconds{} : group_.untimed.time));
  }

  Portion portion(const Share& share) const {
    Portion part = Portion::of(share).within(all_);
    part.time += (all_.time - group_.time) * part.part_of(all_);
    return part;
  }

  // `after` is what the calls would take once they are fixed.
  Loss& add(Cause cause, const Portion& calls, std::optional<Seconds> after) {
    Loss& loss = found_.losses.emplace_back(Loss{cause, calls});
    loss.estimated = all_.time > 2 * group_.time;
    if (prices_ && after) loss.saving = at_least_zero(calls.time - *after);
    saved_ += loss.saving.value_or(calls.time);
    return loss;
  }

  void add_wait() {
    if (group_.waited < group_.time / 2 || group_.waited < least_wait * all_.calls) return;
    found_.losses.push_back({Cause::queued_work, {all_.calls, all_.bytes, group_.waited}, Seconds{}});
  }

  // An upload is still needed when the program makes it itself, and a download at the release is not.
  void add_implicit() {
    const bool shares_memory = prices_ && prices_->profile().device.kind != DeviceKind::gpu;
    // There, filling a new buffer takes as long either way, and only reusing one would save time.
    if (shares_memory && group_.calls < least_repeats) return;
    const Seconds each = copy_.direction == Direction::h2d ? plain(copy_).value_or(Seconds{}) : Seconds{};
    add(Cause::implicit_transfer, all_, each * all_.calls);
  }

  void add_needless(Cause cause, const Share& share) {
    const Portion needless = portion(share).within(left_);
    if (needless.empty() || copy_.bytes < least_compared) return;
    add(cause, needless, Seconds{});
    left_ = left_.without(needless);
  }

  bool add_small_calls() {
    if (left_.calls < least_joined || copy_.bytes >= possibly_small) return false;
    PlanRequest joined = as_one_block(copy_);
    joined.bytes = std::max<Bytes>(whole_number(left_.bytes), 1);
    const auto once = plain(joined);
    const auto each = plain(copy_);
    if (once && each ? *each * left_.calls < 2 * *once : copy_.bytes > surely_small) return false;
    const Seconds usual = std::max(group_.fastest, each.value_or(Seconds{}));
    const Seconds delays = at_least_zero(left_.time - held_up * usual * left_.calls);
    add(Cause::many_small_copies, left_, once ? std::optional{*once + delays} : std::nullopt);
    return true;
  }

  // Narrow rows, or a batch of small pieces.
  bool add_small_parts() {
    if (left_.empty() || (!copy_.rows && !copy_.pieces)) return false;
    const auto apart = plain(copy_);
    const auto whole = plain(as_one_block(copy_));
    if (!apart || !whole || std::min(*apart, left_.time_each()) < 2 * *whole) return false;
    const Seconds run_saving = count_run_gain(copy_, all_);
    Loss& loss =
        add(Cause::many_small_copies, left_, std::min(*whole * left_.calls, left_.time - run_saving));
    loss.run_saving = run_saving;
    return true;
  }

  // Returns the part that falls to the calls which are not needless.
  Seconds count_run_gain(const PlanRequest& copy, const Portion& calls) {
    if (!prices_) return {};
    const Portion reroutable = Portion::of(group_.reroutable).within(all_);
    const RunGain gain = run_gain(*prices_, copy, calls.shrunk(all_, reroutable));
    found_.run += gain;
    return Portion{.time = gain.saved}.shrunk(all_, left_).time;
  }

  bool add_pageable_memory() {
    const bool looks_pageable =
        group_.memory == HostMemory::unknown && group_.shape != Shape::map &&
        matches_slower(all_.time_each(), plain_from(Memory::pinned), plain_from(Memory::pageable));
    if (group_.memory != HostMemory::pageable && !looks_pageable) return false;

    // Other profilers do not look at pages.
    const bool looks_untouched =
        trace_.origin != Origin::recording && copy_.direction == Direction::d2h &&
        copy_.bytes >= possibly_small &&
        matches_slower(all_.time_each(), plain_from(Memory::pageable), plain_from(Memory::fresh));
    const Portion untouched = looks_untouched ? all_ : portion(group_.untouched);
    add_slow_memory(Cause::page_faults, Memory::fresh, untouched, looks_untouched);
    add_slow_memory(Cause::not_pinned, Memory::pageable, all_.without(untouched), looks_pageable);
    return true;
  }

  void add_slow_memory(Cause cause, Memory memory, const Portion& of_all, bool inferred) {
    if (of_all.empty()) return;
    const Seconds run_saving = count_run_gain(with_memory(copy_, memory), of_all);
    const Portion calls = of_all.shrunk(all_, left_);
    const Seconds best = prices_ ? prices_->at_best(copy_).value_or(Seconds{}) : Seconds{};
    const bool priced = best > Seconds{};
    // On a device that shares the host's memory, and for a small copy, the memory makes no difference.
    const bool matters = priced ? plain_from(memory).value_or(calls.time_each()) > best * clearly_slower
                                : copy_.bytes > surely_small;
    if (calls.empty() || (!matters && run_saving <= Seconds{})) return;
    const Seconds after = std::min(matters ? best * calls.calls : calls.time, calls.time - run_saving);
    Loss& loss = add(cause, calls, priced ? std::optional{after} : std::nullopt);
    loss.run_saving = run_saving;
    loss.inferred = inferred;
  }

  void add_slow_link() {
    const auto each = plain(copy_);
    const auto overhead = call_overhead();
    if (left_.empty() || group_.memory != HostMemory::pinned || group_.shape != Shape::block || !each ||
        !overhead || prices_->profile().device.kind != DeviceKind::gpu)
      return;
    // A slower link hardly shows in a copy that is mostly overhead.
    const double margin = likeness_ == DeviceMatch::same_model ? clearly_slower : slower_than_any_link;
    const Seconds steady = std::min(left_.time_each(), time_each_without_stalls());
    if (*each > 4 * *overhead && steady > *each * margin)
      add(Cause::degraded_link, left_, left_.time - (steady - *each) * left_.calls);
  }

  // A call in each process can stall on any link, as its first often does. None took longer than the slowest.
  Seconds time_each_without_stalls() const {
    if (group_.slowest <= Seconds{}) return all_.time_each();
    const double stalls = std::min(static_cast<double>(trace_.processes.size()), all_.calls - 1);
    const Portion rest = all_.without({.calls = stalls, .time = group_.slowest * stalls});
    return std::max(rest.time_each(), group_.fastest);
  }

  void add_no_overlap() {
    // There, a copy would take its core from the kernels.
    if (prices_ && prices_->profile().device.kind == DeviceKind::cpu) return;
    const Portion in_turn = portion(group_.overlappable).shrunk(all_, left_);
    if (in_turn.empty() || left_.time <= Seconds{} || group_.overlappable_kernels <= Seconds{}) return;
    const double unfixed = at_least_zero(all_.time - saved_) / left_.time;
    const Seconds hidden = std::min(in_turn.time * std::min(unfixed, 1.0), group_.overlappable_kernels) *
                           (prices_ ? prices_->hidden_share(copy_.direction) : 1);
    if (hidden > Seconds{}) add(Cause::no_overlap, in_turn, in_turn.time - hidden);
  }

  const Trace& trace_;
  const Group& group_;
  const Prices* prices_;
  DeviceMatch likeness_;
  PlanRequest copy_;
  Portion all_ = Portion::of(group_);
  Portion left_;  // The calls that are not needless.
  Seconds saved_{};
  GroupLosses found_;
};

}  // namespace

GroupLosses losses_of_copies(const Trace& trace, const Group& group, const Prices* prices,
                             DeviceMatch match) {
  if (group.calls == 0) return {};
  return CopyLosses{trace, group, prices, match}.take();
}

GroupLosses losses_of_pins(const Group& group, Seconds unpinning, const Prices* prices) {
  if (group.repinned.calls < least_repeats) return {};
  Portion calls = Portion::of(group.repinned).within(Portion::of(group));
  calls.time += unpinning * calls.part_of(Portion::of(group));
  return {{{Cause::pinned_each_time, calls, prices ? std::optional{calls.time} : std::nullopt}}};
}

}  // namespace copyplan::trace
