#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "intercept/counters.hpp"

// A test program prints what it sees, which must be the same with and without us. Where there are counters,
// it also checks what became of each copy.
namespace copyplan::test {

using Block = std::vector<unsigned char>;

inline Block pattern(std::size_t size) {
  static unsigned seed = 1;
  Block period(4099);  // A prime, so that a chunk in the wrong place shows.
  for (unsigned char& byte : period)
    byte = static_cast<unsigned char>((seed = seed * 1664525 + 1013904223) >> 24);
  Block block;
  while (block.size() < size) block.insert(block.end(), period.begin(), period.end());
  block.resize(size);
  return block;
}

inline void show(const std::string& label, const Block& block) {
  const std::string_view bytes{reinterpret_cast<const char*>(block.data()), block.size()};
  std::printf("%s: bytes %zx\n", label.c_str(), std::hash<std::string_view>{}(bytes));
}

inline const intercept::Counters* counters() {
  static const char* const path = std::getenv(intercept::counters_variable);
  static const void* const mapped =
      path ? mmap(nullptr, sizeof(intercept::Counters), PROT_READ, MAP_SHARED, open(path, O_RDONLY), 0)
           : nullptr;
  return static_cast<const intercept::Counters*>(mapped);
}

// A fate is "up", "down" or a reason.
inline std::vector<std::pair<std::string, std::uint64_t>> fates() {
  if (!counters()) return {};
  std::vector<std::pair<std::string, std::uint64_t>> all{{"up", counters()->uploads.all.calls},
                                                         {"down", counters()->downloads.all.calls}};
  for (std::size_t i = 0; i < intercept::reason_names.size(); ++i)
    all.emplace_back(intercept::reason_names[i], counters()->left_alone[i].calls);
  return all;
}

inline int surprises = 0;

// `copy` makes one call, and returns its status.
inline void step(const std::string& label, const std::string& fate, const std::function<int()>& copy) {
  const auto before = fates();
  std::printf("%s: status %d\n", label.c_str(), copy());
  const auto after = fates();
  std::string seen;
  for (std::size_t i = 0; i < after.size(); ++i) {
    for (auto calls = before[i].second; calls < after[i].second; ++calls) seen += after[i].first;
  }
  if (!counters() || seen == fate) return;
  std::fprintf(stderr, "%s: expected '%s', counted '%s'\n", label.c_str(), fate.c_str(), seen.c_str());
  ++surprises;
}

}  // namespace copyplan::test
