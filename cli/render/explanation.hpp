#pragma once

#include "planner/model/plan.hpp"

namespace copyplan::cli {

// Every candidate with its cost terms, why others were ruled out, and the calls to write.
void print_explanation(const TransferPlan& plan);

}  // namespace copyplan::cli
