#pragma once

#include "planner/explain/diagnosis.hpp"
#include "planner/model/plan.hpp"

// Whole answers, which the library gives in the command's words.
namespace copyplan::cli {

void print_plan(const TransferPlan& plan, const ServedProfile& served);
void print_diagnosis(const Diagnosis& diagnosis);

// "Measured by a quick probe of 2026-01-31 12:00." The answer's own basis adds to the profile's.
std::string describe_basis(const ServedProfile& served, Basis basis);

}  // namespace copyplan::cli
