#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/cost/usual_cost.hpp"
#include "planner/explain/diagnosis.hpp"
#include "planner/model/plan.hpp"
#include "planner/model/profile.hpp"

// Plans and diagnoses as text, and their parts. The library prints the same text as the command.
namespace copyplan::cli {

void print_plan(const TransferPlan& plan, const ServedProfile& served);
void print_diagnosis(const Diagnosis& diagnosis);

// "Measured by a quick probe of 2026-01-31 12:00." The answer's own basis adds to the profile's.
std::string describe_basis(const ServedProfile& served, Basis basis);

// What to do, what it costs and saves, and what would change the answer.
void print_advice(const TransferPlan& plan, const Profile& profile, const std::optional<Batching>& batching);

// Repeats all that was assumed: the exact size if there is one, the way, the memory, the shape and the
// limits.
void print_request(const PlanRequest& request, const Device& device);

// The size at which a rectangle's rows fill both pitches. Unset if it has none, or no payload is that large.
std::optional<Bytes> size_without_gaps(const PlanRequest& request);

// "from 700 KB up", "below 64 KiB", "from 1 MiB to 4 MiB", "at every size" or "until the rows fill their
// pitch".
std::string describe_range(const Range& range, const PlanRequest& request);

// Prints nothing if there are none.
void print_notes(const std::vector<std::string>& notes);

// These start with an empty line, and print nothing where the profile has nothing to show.
void print_overlaps(const Profile& profile, std::optional<Direction> direction = {});  // By default of both.
void print_unavailable(const Profile& profile);

// Ranges as bars on one logarithmic axis of size.
struct RangeChart {
  std::string axis;               // Each label starts at the cell of its size.
  std::vector<std::string> bars;  // One for each range; even the narrowest range gets a cell.
};

RangeChart draw_ranges(std::span<const Range> ranges, std::size_t most_cells);

}  // namespace copyplan::cli
