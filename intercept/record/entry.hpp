#pragma once

#include <bit>

#include "intercept/copy.hpp"
#include "intercept/record/tables.hpp"

// How a call gets into the tables. It is entered as soon as it returns, so that a crash loses nothing, and
// corrected when more is known of it.
namespace copyplan::intercept::record {

struct Entry {
  Kind kind;
  Nanoseconds start = 0;  // Zero keeps it out of the timeline.
  Nanoseconds end = 0;
  std::int64_t calls = 1;
  std::int64_t bytes = 0;
  std::int64_t parts = 0;
  Nanoseconds own = 0;
  Nanoseconds waited = 0;
  bool measured = false;  // `own` is no estimate, and so may be its kind's fastest or slowest.

  bool has(Property property) const { return (kind.properties & property) != 0; }
  void set(Property property, bool value = true) {
    kind.properties = static_cast<std::uint8_t>((kind.properties & ~property) | (value ? property : 0));
  }
};

inline Kind kind_of(RowIndex site, std::uint8_t device, Operation operation, std::size_t bytes = 0,
                    HostMemory memory = HostMemory::unknown, trace::Shape shape = trace::Shape::block) {
  return {site,
          device,
          static_cast<std::uint8_t>(operation),
          static_cast<std::uint8_t>(memory),
          static_cast<std::uint8_t>(shape),
          static_cast<std::uint8_t>(std::bit_width(bytes))};
}

void enter(const Entry& entry);
// Both have the same start, bytes and parts.
void correct(const Entry& entered, const Entry& better);
void add_kernel_time(Kind kind, Nanoseconds time);

}  // namespace copyplan::intercept::record
