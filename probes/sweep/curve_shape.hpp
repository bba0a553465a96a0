#pragma once

#include "planner/model/curve.hpp"

// What the sweep reads from the points that it has so far.
namespace copyplan {

// A miss of this much is no noise, however few the samples.
inline constexpr double plain_step = 0.6;

// Whether the line through its neighbours misses the middle point.
bool is_bend(const Point& below, const Point& middle, const Point& above, double tolerance);

// As where an allocator stops taking blocks from its pool.
bool is_leap(const Point& below, const Point& above);

// A few samples that happen to agree say little of the next. Such a point gets at least the spread of the
// nearest one that has enough.
Curve with_honest_spread(const Curve& curve);

}  // namespace copyplan
