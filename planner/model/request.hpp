#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/model/strategy.hpp"

namespace copyplan {

// What the caller has. With `any`, the caller will allocate as told. Warm memory is pageable memory that the
// calling thread has just written or used, so that it is in the CPU's cache.
enum class Memory { pageable, fresh, file, pinned, any, warm };
constexpr auto names_of(Memory /*tag*/) {
  return spelled("pageable", "fresh", "file", "pinned", "any", "warm");
}

enum class Goal { time, cpu };
constexpr auto names_of(Goal /*tag*/) { return spelled("time", "cpu"); }

// Whether the caller waits for each copy, or only for the last of a burst of uploads.
enum class Sync { each, last };
constexpr auto names_of(Sync /*tag*/) { return spelled("each", "last"); }

// A question about one device, which the caller has picked already.
struct PlanRequest {
  Bytes bytes = 0;
  Direction direction = Direction::h2d;
  Memory memory = Memory::pageable;
  std::uint64_t reuse = 1;
  std::optional<std::uint64_t> rows;
  std::optional<Bytes> pitch;
  std::optional<Bytes> device_pitch;
  std::optional<std::uint64_t> pieces;
  std::optional<double> gpu_passes;
  std::optional<double> cpu_passes;
  std::optional<Seconds> compute;
  std::optional<int> threads;
  std::optional<Bytes> pin_budget;
  std::vector<Strategy> exclude;
  Goal goal = Goal::time;
  Sync sync = Sync::each;
  // Only the library sets these, from what it knows of the copy and its caller.
  bool may_register = true;
  bool kernel_may_copy = true;
  bool burst = false;  // It follows another upload at once, so the staging threads are awake.
  bool has_demoting_stores = false;
  bool operator==(const PlanRequest&) const = default;
};

// As `run` asks. Registering the program's memory, or loading a kernel, can wait for streams that the
// program's own call would not.
inline PlanRequest as_guest(PlanRequest request) {
  request.may_register = request.kernel_may_copy = false;
  return request;
}

inline Bytes bytes_moved(const PlanRequest& request) {
  return request.bytes * legs_of(request.direction).size();
}

inline Bytes buffers_of(const PlanRequest& request) { return request.direction == Direction::duplex ? 2 : 1; }

// Throw bad_input, naming the options that are out of range or contradict each other.
void validate(const PlanRequest& request);
void validate_without_size(const PlanRequest& request);

// A request's payload at one size. Its count of rows or pieces is fixed, and a pitch grows to the width where
// it must.
struct Extent {
  Bytes bytes = 0;
  std::uint64_t count = 1;
  bool contiguous = true;
  Bytes host_span = 0;     // From the first byte to the last: what is allocated or registered.
  Bytes host_touched = 0;  // The part of the span whose pages the copy touches.
  Bytes device_span = 0;
  double wide_share = 0;  // Where the host's gap lies from Layout::rows (0) to Layout::wide_rows (1).
  bool odd = false;       // Rows do not start and end on whole words.
  bool device_gaps = false;
};

// Copy engines and kernels move aligned words, so a width that is one byte off can be far slower. That is no
// function of size that ranges could describe, so it is told apart from the size.
enum class Widths { aligned, odd };
// The word of rows this wide: 16 bytes, or 4 for rows no wider than that.
Bytes word_for(Bytes width);
Widths widths_at(const PlanRequest& request, Bytes size);

Extent extent_of(const PlanRequest& request, Bytes size, Widths widths);

}  // namespace copyplan
