#pragma once

#include <memory>
#include <string>
#include <vector>

#include "planner/model/curve.hpp"
#include "planner/model/device.hpp"
#include "planner/model/readings.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

enum class Effort { quick, normal, thorough };
constexpr auto names_of(Effort /*tag*/) { return spelled("quick", "normal", "thorough"); }

// What a series times. docs/profiles.md describes each term.
enum class Term { transfer, allocate, release, warmup, cpu_read, copy_and_read, burst };
constexpr auto names_of(Term /*tag*/) {
  return spelled("transfer", "allocate", "release", "warmup", "cpu_read", "copy_and_read", "burst");
}

// Whether a series of this term runs its strategy, in its direction.
constexpr bool moves_data(Term term) {
  return term == Term::transfer || term == Term::copy_and_read || term == Term::burst;
}

// How a series' payload lies in memory, in rows or pieces of piece_bytes each.
enum class Layout {
  contiguous,
  rows,          // Host pitch of twice the width; no gaps on the device.
  wide_rows,     // As rows, with wide_row_gap more bytes between the host's rows.
  odd_rows,      // As rows, with one more byte between the host's rows, so that they are not aligned.
  pitched_rows,  // Twice the width as the pitch on both sides.
  pieces,        // Scattered on both sides.
};
constexpr auto names_of(Layout /*tag*/) {
  return spelled("contiguous", "rows", "wide_rows", "odd_rows", "pitched_rows", "pieces");
}
inline constexpr Bytes wide_row_gap = 4 * KiB;

// Work by a kernel or the CPU is measured for one pass and for this many.
inline constexpr int many_passes = 4;

// A member that does not matter to a series keeps its default.
struct SeriesKey {
  Term term = Term::transfer;
  Strategy strategy;                     // Where only the allocation matters, its transfer is copy.
  Direction direction = Direction::h2d;  // Never roundtrip.
  Memory memory = Memory::pageable;      // Or fresh, file or warm; any for registering what malloc gave.
  Layout layout = Layout::contiguous;
  Bytes piece_bytes = 0;
  int threads = 0;
  int passes = 0;
  Allocator allocator = Allocator::driver;
  Wait wait = Wait::spin;
  bool operator==(const SeriesKey&) const = default;
};

// Such as "pageable/staged h2d, 8 threads, fresh memory" or "allocate pinned, huge_pages".
std::string describe(const SeriesKey& key);

struct Series {
  SeriesKey key;
  Curve curve;  // Never empty. Its sizes are the whole payload.
  bool operator==(const Series&) const = default;
};

struct Unavailable {
  Strategy strategy;
  std::string reason;
  bool failed = false;  // It should have worked, as opposed to the device not offering it.
  bool operator==(const Unavailable&) const = default;
};

// All that one probe learnt about one device.
struct Profile {
  Device device;
  Timestamp measured_at{};
  Effort effort = Effort::normal;
  Seconds duration{};
  Bytes ring_bytes = 0;     // What the staging engine pins.
  std::string disturbance;  // Why the figures may be off, such as another process on the GPU. Else empty.
  std::vector<Series> series;
  std::vector<Unavailable> unavailable;
  Readings readings;
  std::vector<BufferLife> buffer_lives;
  bool core_only = false;    // From a short first probe: see needs_only_core.
  int cpus = 0;              // How many CPUs a command's probe could use. Zero if unknown.
  bool provisional = false;  // A daemon's first profile, which it replaces once the node is idle.
  // The label of the like device whose curves these are. The readings are still this device's own.
  std::string borrowed_from;

  // Each is null if there is none.
  const Curve* find(const SeriesKey& key) const;
  const Unavailable* why_unavailable(Strategy strategy) const;
  bool operator==(const Profile&) const = default;
};

// Whether a short first probe can answer the request: it asks for the time of one contiguous copy of pageable
// or pinned memory.
bool needs_only_core(const PlanRequest& request);

// Where the plain upload's curve ends, if that is at sizes that show the overhead and nothing of the rate.
std::optional<Bytes> cut_short_at(const Profile& profile);

// False for a stored profile that was measured before warm data had curves of its own.
bool has_warm_curves(const Profile& profile);

enum class Basis { measured, extrapolated, stale, imported, borrowed };
constexpr auto names_of(Basis /*tag*/) {
  return spelled("measured", "extrapolated", "stale", "imported", "borrowed");
}

// What the admin set for a device. A request can tighten these limits, never loosen them.
struct Policy {
  std::optional<int> max_threads;
  std::optional<Bytes> pin_budget;
  std::vector<Strategy> forbidden;

  // Queued uploads are staged ones that do not wait.
  bool forbids(Strategy strategy) const {
    return std::ranges::count(forbidden, strategy) > 0 ||
           (strategy == pageable_queued && std::ranges::count(forbidden, pageable_staged) > 0);
  }
  bool operator==(const Policy&) const = default;
};

// What an admin says that a node must have.
struct Expectations {
  std::optional<int> gpus;
  std::optional<double> min_bytes_per_second;  // Of large pinned copies, each way.
  std::string reference;                       // The path of a sound node's export. Empty if there is none.
  bool operator==(const Expectations&) const = default;
};

// A profile as it is handed to those who plan from it.
struct ServedProfile {
  Profile profile;
  Basis basis = Basis::measured;  // Or stale, imported or borrowed.
  std::string basis_reason;
  Policy policy;
  bool limited_by_cpus = false;  // The policy's max_threads is all that the asking process can run.
  bool operator==(const ServedProfile&) const = default;
};

// With the basis that the profile itself records: measured, or borrowed.
ServedProfile labelled(Profile profile);

// A profile describes the whole host, but a process may be confined to some of its CPUs. In the next two
// functions, `cpus` is how many threads the caller can run at once near the device.

// Says why the profile should be measured again with the caller's CPUs. Empty if it had enough.
std::string measured_with_too_few(const Profile& profile, int cpus, const Policy& policy);

// Advises no more threads than the caller can have. With `may_be_stale`, which is for profiles that the
// caller could replace, one measured with too few is labelled so. Returns `served` itself if neither applies.
std::shared_ptr<const ServedProfile> fit_to_caller(std::shared_ptr<const ServedProfile> served, int cpus,
                                                   bool may_be_stale);

}  // namespace copyplan
