#pragma once

#include <optional>

#include "planner/model/plan.hpp"

namespace copyplan {

// What laying a request's pieces side by side, and moving them in one transfer, would save.
struct Batching {
  std::uint64_t pieces = 0;
  Seconds call_each{};     // By the vendor's plain call for each piece.
  Seconds one_transfer{};  // By one such call for all.

  Seconds saved() const { return call_each - one_transfer; }
};

// Unset unless the request has several pieces and the profile has both curves.
std::optional<Batching> batching_of(const ServedProfile& served, const PlanRequest& request);

}  // namespace copyplan
