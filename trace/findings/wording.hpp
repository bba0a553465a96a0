#pragma once

#include <string>

#include "trace/findings/losses.hpp"

namespace copyplan::trace {

// What the words for a finding are made from.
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

}  // namespace copyplan::trace
