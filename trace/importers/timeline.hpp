#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "trace/trace.hpp"

namespace copyplan::trace {

// Spans in bounded memory, in whatever order they come. Those of one process and operation that start in the
// same slot of time become one, and the slots double in length whenever there are too many.
class Timeline {
 public:
  static constexpr std::size_t most_spans = 4000;

  void add(const Span& span, Operation operation);

  // Ordered by start.
  std::vector<Span> spans() const;

 private:
  using Slot = std::tuple<std::uint32_t, Operation, std::uint64_t>;  // Process, operation, number.
  struct Merged {
    Span span;
    Seconds heaviest{};  // Of the part that gave `span` its group.
  };
  using Slots = std::map<Slot, Merged>;

  static void put(Slots& slots, const Slot& slot, const Merged& part);

  Slots slots_;
  int doublings_ = 0;
};

}  // namespace copyplan::trace
