#pragma once

#include "planner/verify/verification.hpp"

namespace copyplan::cli {

void print_verification(const Verification& verification, const VerificationSummary& summary);
void print_agreement(const Agreement& agreement);

}  // namespace copyplan::cli
