#pragma once

#include <pthread.h>

#include <algorithm>
#include <string_view>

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

// Null if the tables have no room for it. The caller holds the ProcessLock.
ProcessRow* own_process_row();

// Unoptimised, string_view's own calls into the C++ runtime.
constexpr bool begins_with(std::string_view text, std::string_view start) {
  return text.rfind(start, 0) == 0;
}

// Of a text that is too long, the end says more.
template <std::size_t size>
void store(Text<size>& field, std::string_view text) {
  if (text.size() >= size) text.remove_prefix(text.size() - (size - 1));
  *std::ranges::copy(text, field.begin()).out = 0;
}

std::uint8_t device_index(Api api, std::string_view name, const std::array<unsigned char, 16>& uuid);

}  // namespace copyplan::intercept::record
