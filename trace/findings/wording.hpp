#pragma once

#include <string>
#include <vector>

#include "trace/findings/losses.hpp"

namespace copyplan::trace {

// What the text of a finding is made from.
struct Evidence {
  const Trace& trace;
  const Loss& loss;      // Of all its groups together.
  const Group& group;    // The one that lost most.
  const Prices* prices;  // Of that group's device, or null.
  bool has_kernels;      // The trace holds a launch.
};

std::string what_happened(const Evidence& evidence);

// In the words of the site's framework, or else of its API.
std::string how_to_fix(const Evidence& evidence);

// Null where the device has none.
const ServedProfile* profile_of(const Profiles& profiles, std::size_t device);

// A traced device that has no name is taken to be the same model.
DeviceMatch match_of(const TracedDevice& traced, const Device& profiled);

std::string summary_of(const Trace& trace, const Analysis& analysis);
std::string provenance_of(const Profiles& profiles);

// Where a profile is of another device than the traced one, or is out of date.
std::vector<std::string> notes_on_profiles(const Trace& trace, const Profiles& profiles);

}  // namespace copyplan::trace
