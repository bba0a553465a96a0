#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan {

// One candidate, as predicted and as run: per transfer, the whole life of the buffer included.
struct Trial {
  Choice choice;
  Timing predicted;
  Timing measured;
};

struct VerifiedCase {
  PlanRequest request;
  std::vector<Trial> trials;  // The advised one first.
};

struct Verification {
  Device device;
  std::uint64_t seed = 0;
  std::vector<VerifiedCase> cases;
  std::vector<std::string> failures;  // Candidates that could not be run, each with its reason.
  // One pinned buffer's whole life at a few sizes, before the process had pinned anything else.
  std::vector<VerifiedCase> allocations;
};

// Statistics of fractions, where 0.02 is 2%. All are zero where there is no value.
struct Distribution {
  std::size_t count = 0;
  double mean = 0;
  double median = 0;
  double p95 = 0;
  double max = 0;
};
Distribution distribution_of(std::vector<double> values);

// The regret of following one rule in place of the advice, over the cases whose trials allow it.
struct RuleScore {
  std::string id;  // "always_copy", "always_register" or "register_from_15MB".
  std::string description;
  Distribution regret;
};

struct Scores {
  std::size_t cases = 0;
  Distribution regret;       // The advised time over the best time, minus 1.
  Distribution error;        // How far the advised strategy's predicted time was from its measured time.
  double interval_held = 0;  // The share of cases measured within the stated interval.
  std::vector<RuleScore> rules;
};

struct VerificationSummary {
  Scores contiguous;  // The cases for which is_plain_copy holds.
  Scores all;
  std::vector<std::size_t> worst;  // Up to five indices of cases, by falling regret.
  bool profile_holds = true;       // False: the profile no longer describes the device.
  std::string verdict;             // A sentence that says so, and why.
};

VerificationSummary summarise(const Verification& verification);

// One block to or from device memory, from pages that are present, with no other work.
bool is_plain_copy(const PlanRequest& request);

// What a trial is timed against. With a compute time, that is the copy, the kernel and its launch.
Timing predicted_for(const Profile& profile, const CostedChoice& candidate, const PlanRequest& request);

// These need at least one trial. Regret is in the request's goal: wall time or CPU time.
const Trial& best_trial(const VerifiedCase& verified);
double regret_of(const VerifiedCase& verified);
double error_of(const VerifiedCase& verified);

// Advice that differs is as good if it costs no more than this much extra.
inline constexpr double agreement_tolerance = 0.05;

struct Disagreement {
  PlanRequest request;
  Strategy first;
  Strategy second;
  double extra_cost = 0;  // Of the first's advice over the second's, by the second profile's curves.
};

struct Agreement {
  std::size_t cases = 0;
  std::size_t same = 0;
  std::size_t close = 0;                    // Another strategy, within the tolerance.
  std::vector<Disagreement> disagreements;  // The rest, the costliest first.

  double share() const {
    return cases == 0 ? 0 : static_cast<double>(same + close) / static_cast<double>(cases);
  }
};

// How often two profiles of one device give the same advice, over random requests.
Agreement compare_advice(const ServedProfile& first, const ServedProfile& second, std::uint64_t seed,
                         int cases);

// Requests of all kinds that the profile can answer, none at a size that it measured. Every other one is a
// plain copy of 256 B to 512 MiB with a reuse of 1 to 100. The rest hold at most 64 MiB, in at most 65,536
// pieces or 131,072 rows. None spans more host or device memory than `largest`. A seed gives the same
// requests on every platform, and a longer list starts with the shorter one. Throws not_ready if the profile
// answers nothing.
std::vector<PlanRequest> random_requests(const ServedProfile& served, std::uint64_t seed, int count,
                                         Bytes largest = 512 * MiB);

}  // namespace copyplan
