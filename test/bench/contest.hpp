#pragma once

#include <copyplan.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/units.hpp"

namespace copyplan::bench {

// One way to do a piece of work, on the host memory that it is given.
struct Side {
  std::function<std::byte*()> take_host;  // Not timed.
  std::function<void(std::byte*)> work;
};

struct Result {
  Seconds baseline;
  Seconds ours;
};

// The medians of the two, run in turn. Before each run the library's threads have time to fall asleep.
Result race(const Side& baseline, const Side& ours, int samples, Seconds rest = Seconds{2e-3});

// Prints a row of the table. `target` is the least speed-up, or zero for none.
void print_row(const std::string& work, const std::string& baseline, const Result& result, double target);
void print_heading();
void record_miss();
bool all_targets_met();

// Hands out stretches of one large block in turn, so that none is in the cache.
class Rotation {
 public:
  explicit Rotation(std::span<std::byte> memory);  // Fills it with bytes that do not repeat.
  std::function<std::byte*()> of(Bytes size);

 private:
  std::span<std::byte> memory_;
  Bytes used_ = 0;
};

using MoverOwner = std::unique_ptr<copyplan_mover, decltype(&copyplan_mover_free)>;

// Each throws if the call or comparison failed.
void require(copyplan_status status);
void require_equal(const std::byte* a, const std::byte* b, Bytes size);

void run_first_use(Rotation& ordinary);            // Before anything else has used the library.
void run_allocation_contests(Rotation& pageable);  // While nothing else is pinned.
void run_loaded_contests(Rotation& ordinary);
void run_cuda_contests(Rotation& ordinary);
void run_stream_contests(Rotation& pageable);
void run_opencl_contests(Rotation& ordinary);

}  // namespace copyplan::bench
