#pragma once

#include "planner/model/curve.hpp"

// How far a time may be off. A doubt of 0.25 means a factor of 1.25 either way.
namespace copyplan {

// The farther end of the interval. It counts both ways, since a point that was measured while the host was
// quick has only slower samples, and the other way round.
double spread_of(const Timing& timing);

// From the spread of the points around this size, and from how far they lie off a straight line.
double doubt_at(const Curve& curve, Bytes size);

// With an interval of at least that doubt.
Timing widened(Timing timing, double doubt);

}  // namespace copyplan
