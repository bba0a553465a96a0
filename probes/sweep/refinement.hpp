#pragma once

#include "probes/sweep/sweep.hpp"

namespace copyplan {

// A point that lies this far off its neighbours' line is a bend, however few its samples.
inline constexpr double certain_bend = 0.6;

// Whether the line through its neighbours misses the middle point.
bool is_bend(const Point& below, const Point& middle, const Point& above, double tolerance);

// Whether time grows far faster than size, as where an allocator stops taking blocks from its pool.
bool is_jump(const Point& below, const Point& above);

// A few samples that happen to agree say little of the next. Such a point gets at least the spread of the
// nearest one that has enough.
Curve with_borrowed_spread(const Curve& curve);

// Adds points at the sizes where the winner of a common question changes, to the curves of both rivals.
void add_points_at_crossovers(Sweep& sweep, const Profile& so_far);

// The series of pieces to add, on both sides of each piece size whose neighbours miss it by more than
// `tolerance`: drivers switch paths at sizes of their own.
std::vector<SeriesKey> series_at_steps(const std::vector<Series>& so_far, double tolerance);

}  // namespace copyplan
