#pragma once

#include <compare>
#include <optional>
#include <span>
#include <string_view>

#include "base/names.hpp"
#include "base/units.hpp"

namespace copyplan {

enum class Api { cuda, opencl };
constexpr auto names_of(Api /*tag*/) { return spelled("cuda", "opencl"); }

enum class Direction { h2d, d2h, roundtrip };
constexpr auto names_of(Direction /*tag*/) { return spelled("h2d", "d2h", "roundtrip"); }

// Where the host bytes live.
enum class Allocation { pageable, registered, pinned, write_combined, managed, svm };
constexpr auto names_of(Allocation /*tag*/) {
  return spelled("pageable", "registered", "pinned", "write_combined", "managed", "svm");
}

// How they cross.
enum class Transfer { copy, map, staged, zero_copy, on_demand, prefetch, rect, loop, batch, packed, kernel };
constexpr auto names_of(Transfer /*tag*/) {
  return spelled("copy", "map", "staged", "zero_copy", "on_demand", "prefetch", "rect", "loop", "batch",
                 "packed", "kernel");
}

struct Strategy {
  Allocation allocation = Allocation::pageable;
  Transfer transfer = Transfer::copy;
  bool operator==(const Strategy&) const = default;
};

// How the staging engine's threads move bytes between the caller's memory and the ring.
enum class Routine { memcpy, streaming, demoting };
constexpr auto names_of(Routine /*tag*/) { return spelled("memcpy", "streaming", "demoting"); }

// Where pinned memory comes from: the vendor's call, or huge pages touched in parallel and then registered.
enum class Allocator { driver, huge_pages };
constexpr auto names_of(Allocator /*tag*/) { return spelled("driver", "huge_pages"); }

// How the caller waits for the device. Spinning is the vendors' default; blocking frees the CPU.
enum class Wait { spin, block };
constexpr auto names_of(Wait /*tag*/) { return spelled("spin", "block"); }

// A strategy with all that is needed to run it.
struct Choice {
  Strategy strategy;
  int threads = 0;  // With the caller's own. Zero, like chunk_bytes, unless staged or packed.
  Bytes chunk_bytes = 0;
  Routine routine = Routine::memcpy;
  Allocator allocator = Allocator::driver;
  Wait wait = Wait::spin;
  bool operator==(const Choice&) const = default;
};

// The kinds of question that a strategy answers.
enum class Role {
  contiguous,  // Brings one block to device memory or back.
  in_place,    // Lets a kernel work on the host's buffer, so it needs --gpu-passes.
  rows,        // Moves a rectangle.
  scattered,   // Moves a rectangle or a list of pieces.
};

struct CatalogueEntry {
  Strategy strategy;
  std::string_view name;  // "allocation/transfer", NUL-terminated.
  Role role;
  bool on_cuda;
  bool on_opencl;

  bool exists_on(Api api) const { return api == Api::cuda ? on_cuda : on_opencl; }
};

// Every strategy, the simplest first: of two that tie, the earlier wins.
std::span<const CatalogueEntry> catalogue();

// Null for a pair that is no strategy, such as managed/rect.
const CatalogueEntry* find_entry(Strategy strategy);

std::string_view name_of(Strategy strategy);
std::optional<Strategy> strategy_named(std::string_view name);

// Takes the usual synonyms: "upload", "HtoD", "device-to-host", "both". Both throw bad_input.
Direction parse_direction(std::string_view text);
Strategy parse_strategy(std::string_view text);

// Whether it runs on the staging engine, and so needs this project's library, threads and a pinned ring.
constexpr bool uses_staging(Strategy strategy) {
  return strategy.transfer == Transfer::staged || strategy.transfer == Transfer::packed;
}

inline constexpr Strategy pageable_copy{Allocation::pageable, Transfer::copy};
inline constexpr Strategy pageable_staged{Allocation::pageable, Transfer::staged};
inline constexpr Strategy registered_copy{Allocation::registered, Transfer::copy};
inline constexpr Strategy pinned_copy{Allocation::pinned, Transfer::copy};

}  // namespace copyplan
