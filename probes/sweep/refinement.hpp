#pragma once

#include "probes/sweep/probe_plan.hpp"

namespace copyplan {

// Adds points at the sizes where the winner of a common question changes, to the curves of both rivals.
void add_points_at_crossovers(Sweep& sweep, const Profile& so_far);

// The series of pieces to add, on both sides of each piece size whose neighbours miss it by more than
// `tolerance`: drivers switch paths at sizes of their own.
std::vector<SeriesKey> series_at_steps(const std::vector<Series>& so_far, double tolerance);

}  // namespace copyplan
