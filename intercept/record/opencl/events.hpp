#pragma once

#include "intercept/opencl/loader.hpp"
#include "intercept/record/calls.hpp"

// Times a copy by its event, in a queue where the program has turned profiling on. We never turn it on, as
// some drivers then copy another way.
namespace copyplan::intercept::opencl {

// After the copy was entered. Unless too many are awaited, the event is retained until it is read.
void await_event(cl_event event, const record::Timing& timing);

// Those that have ended. It waits for none.
void read_event_times();

}  // namespace copyplan::intercept::opencl
