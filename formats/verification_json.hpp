#pragma once

#include "formats/json.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {

Json verification_to_json(const Verification& verification);
Verification verification_from_json(const Json& json);

// What `verify --json` prints: the verification, and beside its keys those of the summary. "regret", "error",
// "interval_held" and "rules" are over all cases, and again under "contiguous" for plain copies.
Json summary_to_json(const Verification& verification, const VerificationSummary& summary);

Json agreement_to_json(const Agreement& agreement);

}  // namespace copyplan
