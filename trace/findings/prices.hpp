#pragma once

#include <algorithm>
#include <optional>

#include "planner/model/plan.hpp"
#include "trace/trace.hpp"

namespace copyplan::trace {

// Some of a group's calls. It may hold fractions of one, since a trace does not say how its shares intersect.
struct Portion {
  double calls = 0;
  double bytes = 0;
  Seconds time{};

  static Portion of(const Share& share) {
    return {static_cast<double>(share.calls), static_cast<double>(share.bytes), share.time};
  }
  static Portion of(const Group& group) { return of(Share{group.calls, group.bytes, group.time}); }

  bool empty() const { return calls < 0.5; }
  Seconds time_each() const { return calls > 0 ? time / calls : Seconds{}; }
  double part_of(const Portion& whole) const { return whole.calls > 0 ? calls / whole.calls : 0; }

  Portion within(const Portion& whole) const {
    return {std::min(calls, whole.calls), std::min(bytes, whole.bytes), std::min(time, whole.time)};
  }
  // What is left of it when `whole` shrinks to `part`.
  Portion shrunk(const Portion& whole, const Portion& part) const {
    const double by_calls = part.part_of(whole);
    return {calls * by_calls, bytes * by_calls, time * (whole.time > Seconds{} ? part.time / whole.time : 0)};
  }
  Portion without(const Portion& part) const { return *this + part.within(*this) * -1; }
  Portion operator+(const Portion& other) const {
    return {calls + other.calls, bytes + other.bytes, time + other.time};
  }
  Portion operator*(double factor) const { return {calls * factor, bytes * factor, time * factor}; }
};

inline std::uint64_t whole_number(double count) {
  return static_cast<std::uint64_t>(std::clamp(count + 0.5, 0.0, static_cast<double>(max_bytes)));
}

inline bool is_host_copy(const Group& group) {
  return group.operation == Operation::upload || group.operation == Operation::download;
}

// One of a group's copies, of their mean size and shape, from pageable memory.
PlanRequest typical_copy(const Group& group);

PlanRequest with_memory(PlanRequest copy, Memory memory);
PlanRequest as_one_block(PlanRequest copy);

struct Staging {
  Seconds time{};
  Seconds warmup{};  // Once in a process.
};

// What one copy takes on a device. A price is absent where the profile lacks its curves.
class Prices {
 public:
  explicit Prices(const ServedProfile& served) : served_{served} {}

  const Profile& profile() const { return served_.profile; }

  // By the vendor's call.
  std::optional<Seconds> plain(const PlanRequest& copy) const;

  // From the best memory that a program can keep and reuse: pinned, unless that is no faster.
  std::optional<Seconds> at_best(const PlanRequest& copy) const;

  // The way that `copyplan run` would take, or nothing if that is the vendor's call.
  std::optional<Staging> rerouted(const PlanRequest& copy) const;

  // One upload of a burst: by the vendor's call, and as `run` would queue it.
  std::optional<Seconds> plain_in_burst(const PlanRequest& copy) const;
  std::optional<Staging> queued(const PlanRequest& copy) const;

  // To allocate one pinned buffer.
  std::optional<Seconds> pinning(Bytes size, Allocator allocator) const;

  // The part of a pinned copy that a kernel beside it hides.
  double hidden_share(Direction direction) const;

 private:
  const ServedProfile& served_;
};

// What `copyplan run` would save, by the rules of intercept/ and of the mover. It is of one group, before the
// set-up is paid.
struct RunGain {
  Seconds saved{};
  Seconds best_call{};  // The most that one call saves.
  Seconds warmup{};     // To pin a ring and start the threads.

  RunGain& operator+=(const RunGain& other);
};

// Without a profile: whether most of these copies would be staged on trial.
bool run_would_try(const Group& group);

// `calls` are those that nothing keeps `run` from, and `copy` is one of them.
RunGain run_gain(const Prices& prices, const PlanRequest& copy, const Portion& calls);

// The same for uploads in a burst, and for a group of pins.
RunGain run_gain_in_burst(const Prices& prices, const PlanRequest& copy, const Portion& calls);
RunGain run_gain_in_pinning(const Prices& prices, const Group& pins);

// What a group's pins would take with huge pages. A PyTorch profile has no sizes, so those follow from the
// time.
std::optional<Seconds> quick_pinning_time(const Prices& prices, const Portion& pins);

// The part of a device's gains that is left once each of its processes has set staging up.
double share_after_setup(const RunGain& gain, std::size_t processes);

}  // namespace copyplan::trace
