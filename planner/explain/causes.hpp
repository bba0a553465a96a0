#pragma once

#include <vector>

#include "planner/explain/diagnosis.hpp"

// The candidates for why a copy took as long as it did. Each takes a diagnosis that has its observed and
// expected times, its circumstances and its plan, and leaves out what those rule out.
namespace copyplan {

// A cause is listed if its time is within the first factor of the observed one, and may lead within the
// second. Of those within the third, timing cannot tell which it is, so the commoner comes first.
inline constexpr double loose_fit = 2.5;
inline constexpr double fair_fit = 1.75;
inline constexpr double close_fit = 1.35;

// Ways to be slower whose time the profile predicts, whether or not that fits the observation. The commonest
// first.
std::vector<Cause> measured_causes(const Profile& profile, const Diagnosis& diagnosis);

// Whether the request names the one thing that sets the copy's pace, and that could be as slow as observed.
bool limited_by_link(const Profile& profile, const Diagnosis& diagnosis);
bool limited_by_storage(const Diagnosis& diagnosis);
bool limited_by_pinning(const Profile& profile, const Diagnosis& diagnosis);

// Ways to be slower whose time no curve predicts closely.
std::vector<Cause> unmeasured_causes(const Profile& profile, const Diagnosis& diagnosis);

// Other work that the timer caught.
std::vector<Cause> causes_outside_the_copy(const Profile& profile, const Diagnosis& diagnosis);

// `fastest` is the least that any strategy takes.
std::vector<Cause> too_fast_causes(const Diagnosis& diagnosis, Seconds fastest);

}  // namespace copyplan
