#pragma once

#include <pthread.h>

#include <algorithm>
#include <string_view>

#include "intercept/preload/symbols.hpp"
#include "intercept/record/tables.hpp"

// This process's way into the job's tables.
namespace copyplan::intercept::record {

using Address = std::uintptr_t;

// Only inside a Visit that records.
Tables& tables();

// One thread's stay in a hook. What a driver calls from inside a call is no call of the program's.
class Visit {
 public:
  Visit();
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;
  ~Visit();

  bool records() const { return records_; }

 private:
  KeptErrno kept_;
  bool records_;
};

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

constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t value) {
  key = (key ^ value) * 0x9e3779b97f4a7c15;
  return key ^ (key >> 32);
}

constexpr std::uint64_t mix(std::uint64_t key, std::string_view text) {
  for (const char letter : text) key = mix(key, static_cast<unsigned char>(letter) + 1U);
  return key;
}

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

// The row of that key, which `fill` fills in if it is new. Null if there is no room near its place.
template <class Rows>
auto* claim(Rows& rows, std::uint64_t key, auto fill) {
  constexpr std::size_t most_probes = 64;
  const std::uint64_t place = mix(0, key);
  for (std::size_t probe = 0; probe < most_probes; ++probe) {
    auto& row = rows[1 + (place + probe) % (rows.size() - 1)];
    std::uint64_t found = row.key.load(std::memory_order_relaxed);
    if (found == 0 && row.key.compare_exchange_strong(found, key)) {
      fill(row);
      return &row;
    }
    if (found == key) return &row;
  }
  return static_cast<typename Rows::value_type*>(nullptr);
}

// The same for a site, a module or a device.
template <class Rows>
RowIndex index_in(Rows& rows, std::uint64_t key, auto fill) {
  const auto* const row = claim(rows, key | 1, [&](auto& fresh) {
    fill(fresh);
    fresh.ready = true;
  });
  return row ? static_cast<RowIndex>(row - rows.data()) : 0;
}

std::uint8_t device_index(Api api, std::string_view name, const std::array<unsigned char, 16>& uuid);

}  // namespace copyplan::intercept::record
