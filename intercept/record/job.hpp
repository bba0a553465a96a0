#pragma once

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <string_view>

#include "intercept/copy.hpp"
#include "intercept/record/tables.hpp"

// This process's way into the job's tables.
namespace copyplan::intercept::record {

// Whether `trace` has given this process tables to add to.
bool is_on();
// Only if it has.
Tables& tables();

// Guards what a process's threads share. It is never held across a call of a driver.
class ProcessLock {
 public:
  ProcessLock();
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock();
};

// Not string_view::starts_with, which in an unoptimised build calls into the C++ runtime.
constexpr bool begins_with(std::string_view text, std::string_view start) {
  return text.rfind(start, 0) == 0;
}

// A text that is too long keeps its end, which says more of a path than its start.
template <std::size_t size>
void store(Text<size>& field, std::string_view text) {
  if (text.size() >= size) text.remove_prefix(text.size() - (size - 1));
  *std::ranges::copy(text, field.begin()).out = 0;
}

std::uint8_t device_index(Api api, std::string_view name, const std::array<unsigned char, 16>& uuid);

// How a call gets into the tables. It is entered as soon as it returns, so that a crash loses nothing, and
// corrected when more is known of it.

struct CallRecord {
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
    kind.properties = static_cast<std::uint16_t>((kind.properties & ~property) | (value ? property : 0));
  }
};

inline Kind kind_of(RowIndex site, std::uint8_t device, Operation operation, std::size_t bytes = 0,
                    HostMemory memory = HostMemory::unknown, trace::Shape shape = trace::Shape::block) {
  return {site,
          device,
          static_cast<std::uint8_t>(static_cast<unsigned>(operation) & 15U),
          static_cast<std::uint8_t>(static_cast<unsigned>(memory) & 15U),
          static_cast<std::uint8_t>(shape),
          static_cast<std::uint8_t>(std::bit_width(bytes))};
}

void enter(const CallRecord& entry);
// Both have the same start, bytes and parts.
void correct(const CallRecord& entered, const CallRecord& better);
void add_time(Kind kind, Sum Totals::*sum, Nanoseconds time);

}  // namespace copyplan::intercept::record
