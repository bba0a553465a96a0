#pragma once

#include <algorithm>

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

}  // namespace copyplan::trace
