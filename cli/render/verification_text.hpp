#pragma once

#include "planner/verify/agreement.hpp"
#include "planner/verify/verification_summary.hpp"

namespace copyplan::cli {

void print_verification(const Verification& verification, const VerificationSummary& summary);
void print_agreement(const Agreement& agreement);

}  // namespace copyplan::cli
