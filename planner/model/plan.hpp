#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"

namespace copyplan {

struct CostedChoice {
  Choice choice;
  Timing timing;  // Per transfer: transfer + kernel + cpu_read + setup / reuse.
  Seconds transfer{};
  Seconds kernel{};  // Zero for an in-place strategy, whose kernel is its transfer.
  Seconds cpu_read{};
  Seconds setup{};   // Once per buffer.
  Seconds warmup{};  // Once per process; not in timing.
  Seconds hidden{};  // The part of timing that the request's compute time can cover.
  Bytes pinned_bytes = 0;
  bool extrapolated = false;
  bool ties_with_best = false;
};

struct RuledOut {
  Strategy strategy;
  std::string reason;
};

// Both ends are inclusive. The last range has no end.
struct Range {
  Bytes from_bytes = 0;
  std::optional<Bytes> to_bytes;
  Strategy strategy;
  bool operator==(const Range&) const = default;
};

// From this many transfers per buffer on, another strategy wins.
struct BreakEven {
  std::uint64_t reuse = 0;
  CostedChoice candidate;
};

struct OverlapAdvice {
  Seconds hidden{};
  Seconds total{};  // Copy and compute together.
  int streams = 1;
  int chunks = 1;        // To pipeline through, if the kernel needs this very data.
  std::string obstacle;  // What prevents overlap, or empty.
};

struct TransferPlan {
  Device device;
  PlanRequest request;
  Basis basis = Basis::measured;
  CostedChoice best;
  std::vector<CostedChoice> alternatives;  // Best first.
  std::vector<RuledOut> ruled_out;
  Range range;  // The sizes over which best wins.
  std::optional<BreakEven> break_even;
  std::optional<std::uint64_t> warmup_repaid_after;  // Transfers.
  std::optional<OverlapAdvice> overlap;
  std::vector<std::string> notes;
};

}  // namespace copyplan
