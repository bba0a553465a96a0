#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"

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
};

}  // namespace copyplan
