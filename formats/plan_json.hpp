#pragma once

#include <span>

#include "formats/json.hpp"
#include "planner/explain/diagnosis.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {

inline constexpr int plan_schema = 1;

Json plan_to_json(const TransferPlan& plan);

// {"ranges": [{"from_bytes", "to_bytes", "strategy"}]}. For a request in rows or pieces, each range also has
// from_piece_bytes and to_piece_bytes.
Json ranges_to_json(std::span<const Range> ranges, const PlanRequest& request = {});

Json diagnosis_to_json(const Diagnosis& diagnosis);

Json verification_to_json(const Verification& verification);
Verification verification_from_json(const Json& json);

// What `verify --json` prints: the verification, and beside its keys those of the summary. "regret", "error",
// "interval_held" and "rules" are over all cases, and again under "contiguous" for plain copies.
Json summary_to_json(const Verification& verification, const VerificationSummary& summary);

Json agreement_to_json(const Agreement& agreement);

}  // namespace copyplan
