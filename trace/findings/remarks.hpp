#pragma once

#include <string>
#include <vector>

#include "trace/findings/losses.hpp"

// What a report says of the whole job.
namespace copyplan::trace {

// Null where the device has none.
const ServedProfile* profile_of(const Profiles& profiles, std::size_t device);

// A device without a name is given the benefit of the doubt.
Likeness likeness_of(const TracedDevice& traced, const Device& profiled);

std::string summary_of(const Trace& trace, const Analysis& analysis);
std::string provenance_of(const Profiles& profiles);

// Where a profile is of another device than the traced one, or is out of date.
std::vector<std::string> notes_on_profiles(const Trace& trace, const Profiles& profiles);

}  // namespace copyplan::trace
