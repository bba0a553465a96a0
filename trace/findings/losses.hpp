#pragma once

#include <string>
#include <vector>

#include "trace/findings.hpp"
#include "trace/findings/prices.hpp"

namespace copyplan::trace {

// What one cause costs some calls.
struct Loss {
  Cause cause = Cause::not_pinned;
  Portion calls;
  std::optional<Seconds> saving;  // By a change to the program. Absent without prices.
  Seconds run_saving{};           // The part of the same time that `copyplan run` would save.
  bool inferred = false;          // From the rate, since the trace does not tell the cause.
  bool estimated = false;         // Most of the calls' time comes from the profile.

  // For ranking. Where no saving is known, it is the time of the calls.
  Seconds weight() const { return cause == Cause::queued_work ? calls.time : saving.value_or(calls.time); }
};

struct GroupLosses {
  std::vector<Loss> losses;
  RunGain run;  // For all the group's calls, needless ones too.
};

// Whether the profile measured the same model of device as the one that was traced.
enum class DeviceMatch { same_model, other_model };

// Each cause is priced on what the causes before it have left: copies that need not happen, then their
// number, their memory or their link, and last what is not hidden behind kernels. `prices` may be null.
GroupLosses losses_of_copies(const Trace& trace, const Group& group, const Prices* prices, DeviceMatch match);

// `unpinning` is what undoing all of the group's pins took.
GroupLosses losses_of_pins(const Group& group, Seconds unpinning, const Prices* prices);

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
