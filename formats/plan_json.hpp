#pragma once

#include <span>

#include "formats/json.hpp"
#include "planner/explain/diagnosis.hpp"

namespace copyplan {

inline constexpr int plan_schema = 1;

Json plan_to_json(const TransferPlan& plan);

// {"ranges": [{"from_bytes", "to_bytes", "strategy"}]}. For a request in rows or pieces, each range also has
// from_piece_bytes and to_piece_bytes.
Json ranges_to_json(std::span<const Range> ranges, const PlanRequest& request = {});

Json diagnosis_to_json(const Diagnosis& diagnosis);

}  // namespace copyplan
