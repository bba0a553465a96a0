#pragma once

#include <cstddef>
#include <vector>

#include "trace/trace.hpp"

// What the timeline says of when a job used its devices.
namespace copyplan::trace {

// From the first call to the last, which leaves out a slow start such as importing a framework.
Seconds active_time(const Trace& trace);

// What a second saved in one process saves the job: 1/8 where eight ranks copy at the same time, and 1 where
// processes follow each other.
double wall_clock_share(const Trace& trace);

// For each device, how many processes made calls of the groups that are flagged. It is at least 1.
std::vector<std::size_t> processes_by_device(const Trace& trace, const std::vector<bool>& groups);

}  // namespace copyplan::trace
