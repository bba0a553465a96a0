#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

// Helpers for state that threads or processes share without a lock.
namespace copyplan::intercept {

// Keeps the greatest value that any thread or process has given.
template <class Number>
void raise_to(std::atomic<Number>& most, typename std::atomic<Number>::value_type value) {
  Number seen = most;
  while (seen < value && !most.compare_exchange_weak(seen, value)) continue;
}

constexpr std::uint64_t mix(std::uint64_t key, std::uint64_t value) {
  key = (key ^ value) * 0x9e3779b97f4a7c15;
  return key ^ (key >> 32);
}

constexpr std::uint64_t mix(std::uint64_t key, std::string_view text) {
  for (const char letter : text) key = mix(key, static_cast<unsigned char>(letter) + 1U);
  return key;
}

// Remembers a small number for each well-mixed key, for any number of threads and without a lock. When it
// is crowded, it forgets.
template <std::size_t size>
class LockFreeCache {
 public:
  static constexpr std::uint32_t most = (1 << 20) - 1;

  std::optional<std::uint32_t> find(std::uint64_t key) const {
    for (const auto& way : sets_[key % sets_.size()]) {
      const std::uint64_t word = way.load(std::memory_order_relaxed);
      if ((word | most) == (key | most)) return static_cast<std::uint32_t>(word & most);
    }
    return {};
  }

  void put(std::uint64_t key, std::uint32_t value) {
    // The newest comes first, and the oldest drops out.
    std::uint64_t word = (key & ~std::uint64_t{most}) | value;
    for (auto& way : sets_[key % sets_.size()]) {
      word = way.exchange(word, std::memory_order_relaxed);
      if (word == 0 || (word | most) == (key | most)) return;
    }
  }

 private:
  static constexpr std::size_t ways = 4;
  std::array<std::array<std::atomic<std::uint64_t>, ways>, size / ways> sets_{};
};

}  // namespace copyplan::intercept
