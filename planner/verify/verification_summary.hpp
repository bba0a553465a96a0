#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/plan.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {

// Of fractions: 0.02 is 2%. All are zero where there is no value.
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

}  // namespace copyplan
