#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "base/units.hpp"
#include "transfer/host/pages.hpp"

namespace copyplan {

enum class IoMode {
  cached,    // From the page cache, at the speed of memory.
  buffered,  // Between the disk and the page cache.
  direct,    // From the disk into the ring.
  mapped,    // From the ring into the page cache, on many threads.
};

// Chooses the mode for each segment of a file that is to be read. Whether direct or buffered reads are faster
// depends on the disk, the file system and the CPU, so where enough is uncached it times a little of each.
class ReadModeChooser {
 public:
  static constexpr Bytes least_segment_bytes = 32 * MiB;
  static constexpr Bytes most_segments = 128;
  static constexpr std::size_t trial_segments = 2;

  static Bytes segment_bytes_for(Bytes size) {
    return round_up(divide_up(size, most_segments), least_segment_bytes);
  }

  // `can_read_direct` is asked only if it matters.
  ReadModeChooser(std::vector<bool> cached, Bytes segment_bytes, Bytes memory_bytes,
                  const std::function<bool()>& can_read_direct)
      : cached_{std::move(cached)} {
    const auto uncached = static_cast<std::size_t>(std::ranges::count(cached_, false));
    // Direct reads leave nothing in the cache. So a file that has been read before, if only by an earlier
    // trial, is buffered: it is likely to be wanted again.
    const bool read_before = cached_.size() - uncached >= trial_segments;
    const bool worth_caching = read_before && uncached * segment_bytes < memory_bytes / 2;
    tries_ = uncached >= 6 * trial_segments && !worth_caching && can_read_direct();
  }

  // For the first segment that has not been recorded, and for how many it holds.
  struct Step {
    IoMode mode;
    std::size_t segments;
  };
  Step next() const {
    const auto here = cached_.begin() + static_cast<std::ptrdiff_t>(done_);
    const auto alike = static_cast<std::size_t>(std::find(here, cached_.end(), !*here) - here);
    if (*here) return {IoMode::cached, alike};
    if (!tries_) return {IoMode::buffered, alike};
    // Direct first, since buffered reads go on to fetch what follows them.
    if (direct_.segments < trial_segments)
      return {IoMode::direct, std::min(alike, trial_segments - direct_.segments)};
    if (buffered_.segments < trial_segments)
      return {IoMode::buffered, std::min(alike, trial_segments - buffered_.segments)};
    return {direct_.pace() < buffered_.pace() ? IoMode::direct : IoMode::buffered, alike};
  }

  void record(Step step, Seconds time) {
    done_ += step.segments;
    if (step.mode == IoMode::cached) return;
    Timing& timing = step.mode == IoMode::direct ? direct_ : buffered_;
    timing.segments += step.segments;
    timing.time += time;
  }

 private:
  struct Timing {
    std::size_t segments = 0;
    Seconds time{};
    Seconds pace() const { return time / static_cast<double>(segments); }
  };

  std::vector<bool> cached_;
  std::size_t done_ = 0;
  bool tries_ = false;
  Timing direct_;
  Timing buffered_;
};

}  // namespace copyplan
