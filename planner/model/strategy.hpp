#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "base/names.hpp"
#include "base/units.hpp"
#include "planner/model/api.hpp"
#include "planner/model/staging_rules.hpp"

namespace copyplan {

// A round trip takes one buffer up and then down. Duplex takes one up and another of its size down, at once.
enum class Direction { h2d, d2h, roundtrip, duplex };
constexpr auto names_of(Direction /*tag*/) { return spelled("h2d", "d2h", "roundtrip", "duplex"); }

inline constexpr std::array both_directions{Direction::h2d, Direction::d2h};
constexpr std::span<const Direction> legs_of(Direction direction) {
  if (direction == Direction::roundtrip || direction == Direction::duplex) return both_directions;
  return {std::ranges::find(both_directions, direction), 1};
}

// Where the host bytes live.
enum class Allocation { pageable, registered, pinned, write_combined, managed, svm };
constexpr auto names_of(Allocation /*tag*/) {
  return spelled("pageable", "registered", "pinned", "write_combined", "managed", "svm");
}

struct AllocationTraits {
  Allocation allocation;
  bool page_locked = false;
  bool own_buffer = false;  // The caller's pageable memory will not do: it must be allocated as this kind.
  bool upload_only = false;
  bool in_place_only = false;  // No strategy copies from it.
};

inline constexpr auto allocations = std::to_array<AllocationTraits>({
    {.allocation = Allocation::pageable},
    {.allocation = Allocation::registered, .page_locked = true},
    {.allocation = Allocation::pinned, .page_locked = true, .own_buffer = true},
    {.allocation = Allocation::write_combined, .page_locked = true, .own_buffer = true, .upload_only = true},
    {.allocation = Allocation::managed, .own_buffer = true, .in_place_only = true},
    {.allocation = Allocation::svm, .own_buffer = true, .in_place_only = true},
});
static_assert(allocations.size() == names_of(Allocation{}).size(), "each allocation needs a row");

constexpr const AllocationTraits& traits(Allocation allocation) {
  return *std::ranges::find(allocations, allocation, &AllocationTraits::allocation);
}

// How they cross.
enum class Transfer {
  copy,
  map,
  staged,
  zero_copy,
  on_demand,
  prefetch,
  rect,
  loop,
  batch,
  packed,
  kernel,
  bounce,
  queued
};
constexpr auto names_of(Transfer /*tag*/) {
  return spelled("copy", "map", "staged", "zero_copy", "on_demand", "prefetch", "rect", "loop", "batch",
                 "packed", "kernel", "bounce", "queued");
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

// A set of APIs: join them with |.
constexpr unsigned on(Api api) { return 1U << static_cast<unsigned>(api); }

// For the catalogue, where a name that is no "allocation/transfer" does not compile.
constexpr Strategy pair_named(std::string_view name) {
  return {from_name<Allocation>(name.substr(0, name.find('/'))).value(),
          from_name<Transfer>(name.substr(name.find('/') + 1)).value()};
}

// What is true of a strategy. A row gives only the columns that differ from these defaults.
struct CatalogueEntry {
  std::string_view name;  // "allocation/transfer", NUL-terminated.
  Strategy strategy = pair_named(name);
  Role role = Role::contiguous;
  unsigned apis = ~0U;     // A device may still lack it.
  bool uses_ring = false;  // It runs on the staging engine, with its threads and its pinned ring.
  Bytes slot_bytes = 0;    // A pinned buffer of its own, which it gets as Route::slot.
  bool needs_kernel = role == Role::in_place;  // A kernel moves the data, not the copy engine.
  // An application needs this project's library for it, as opposed to a few of the vendor's calls.
  bool runs_in_library = uses_ring || slot_bytes > 0 || (needs_kernel && role != Role::in_place);
  bool pieces_only = false;    // It takes rows as a list of pieces.
  bool migrates_all = false;   // In place, yet the whole buffer crosses, however little the kernel reads.
  bool may_block = false;      // It is measured with Wait::block too.
  bool in_bursts = false;      // It is measured in bursts of uploads too.
  bool bursts_only = false;    // It is measured and advised only there.
  bool download_only = false;  // A round trip then goes up by the plain copy.
  Bytes largest_bytes = max_bytes;  // It cannot win beyond this, so it is neither probed nor advised there.
  // It gains too little to be worth a new probe, so a profile without its curves answers as if it did not
  // exist.
  bool optional = false;
  Strategy measured_as = strategy;  // Another, where the two differ only in their set-up.
  bool page_locked = traits(strategy.allocation).page_locked;
  bool own_buffer = traits(strategy.allocation).own_buffer;
  bool upload_only = traits(strategy.allocation).upload_only;

  constexpr bool exists_on(Api api) const { return (apis & on(api)) != 0; }
  constexpr bool goes(Direction leg) const { return leg == Direction::h2d ? !download_only : !upload_only; }
  // In duplex. Any other copy keeps its thread busy, so the two ways take turns.
  constexpr bool goes_both_ways_at_once() const {
    return role == Role::contiguous && page_locked && !upload_only;
  }
  constexpr bool shaped() const { return role == Role::rows || role == Role::scattered; }
};

// Every strategy, the simplest first: of two that tie, the earlier wins.
inline constexpr auto catalogue_rows = std::to_array<CatalogueEntry>({
    {.name = "pageable/copy", .in_bursts = true},
    {.name = "pageable/map", .apis = on(Api::opencl)},
    {.name = "pinned/copy", .may_block = true, .in_bursts = true},
    {.name = "registered/copy", .may_block = true},
    {.name = "pageable/bounce",
     .slot_bytes = 64 * KiB,
     .download_only = true,
     .largest_bytes = 256 * KiB,
     .optional = true},
    {.name = "pageable/queued",
     .uses_ring = true,
     .in_bursts = true,
     .bursts_only = true,
     .largest_bytes = most_to_queue,
     .upload_only = true},
    {.name = "pageable/staged", .uses_ring = true},
    {.name = "write_combined/copy", .apis = on(Api::cuda)},
    {.name = "pageable/zero_copy", .role = Role::in_place},
    {.name = "pinned/zero_copy", .role = Role::in_place},
    {.name = "registered/zero_copy", .role = Role::in_place},
    {.name = "managed/on_demand", .role = Role::in_place, .apis = on(Api::cuda)},
    {.name = "managed/prefetch", .role = Role::in_place, .apis = on(Api::cuda), .migrates_all = true},
    {.name = "svm/map", .role = Role::in_place, .apis = on(Api::opencl), .migrates_all = true},
    {.name = "pageable/rect", .role = Role::rows},
    {.name = "pageable/loop", .role = Role::scattered, .pieces_only = true},
    {.name = "pageable/batch", .role = Role::scattered, .apis = on(Api::cuda), .pieces_only = true},
    {.name = "pinned/rect", .role = Role::rows},
    {.name = "pinned/loop", .role = Role::scattered, .pieces_only = true},
    {.name = "pinned/batch", .role = Role::scattered, .apis = on(Api::cuda), .pieces_only = true},
    {.name = "registered/rect",
     .role = Role::rows,
     .apis = on(Api::cuda),
     .measured_as = pair_named("pinned/rect")},
    {.name = "pageable/packed", .role = Role::scattered, .uses_ring = true},
    {.name = "pinned/packed",
     .role = Role::scattered,
     .uses_ring = true,
     .measured_as = pair_named("pageable/packed")},
    {.name = "pinned/kernel", .role = Role::scattered, .apis = on(Api::cuda), .needs_kernel = true},
    {.name = "registered/kernel",
     .role = Role::rows,
     .apis = on(Api::cuda),
     .needs_kernel = true,
     .measured_as = pair_named("pinned/kernel")},
});
constexpr std::span<const CatalogueEntry> catalogue() { return catalogue_rows; }

// Null for a pair that is no strategy, such as managed/rect. Both take constant time.
const CatalogueEntry* find_entry(Strategy strategy);
// Such a pair is named "unknown", and exists on no API.
const CatalogueEntry& traits(Strategy strategy);

inline std::string_view name_of(Strategy strategy) { return traits(strategy).name; }
inline bool uses_staging(Strategy strategy) { return traits(strategy).uses_ring; }
std::optional<Strategy> strategy_named(std::string_view name);

// Takes the usual synonyms: "upload", "HtoD", "device-to-host". Both throw bad_input.
Direction parse_direction(std::string_view text);
Strategy parse_strategy(std::string_view text);

inline constexpr Strategy pageable_copy{Allocation::pageable, Transfer::copy};
inline constexpr Strategy pageable_staged{Allocation::pageable, Transfer::staged};
inline constexpr Strategy pageable_queued{Allocation::pageable, Transfer::queued};
inline constexpr Strategy pageable_loop{Allocation::pageable, Transfer::loop};
inline constexpr Strategy registered_copy{Allocation::registered, Transfer::copy};
inline constexpr Strategy pinned_copy{Allocation::pinned, Transfer::copy};

// What makes one leg of a strategy's round trip.
inline Strategy strategy_for_leg(Strategy strategy, Direction leg) {
  return traits(strategy).goes(leg) ? strategy : Strategy{strategy.allocation, Transfer::copy};
}

}  // namespace copyplan
