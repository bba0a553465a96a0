#pragma once

#include "intercept/record/job.hpp"

// What this process has queued and not yet waited for, as far as its calls show. It asks no driver, so that a
// launch costs a few instructions. An OpenCL queue is a stream here.
namespace copyplan::intercept::record {

using Stream = const void*;
inline constexpr Stream every_stream = nullptr;

void note_queued(Stream stream);
void note_kernel(Stream stream);
void note_drained(Stream stream);
bool may_be_busy(Stream stream = every_stream);

// Whether a large copy there takes turns with the process's kernels: they all run in this stream, and copies
// have come between them before.
bool takes_turns_with_kernels(Stream stream);
void note_turn(const CallRecord& copy);
// The host has waited for that copy after all.
void note_waited_for(const CallRecord& copy);
// The part of the wait that copies do not explain is attributed to kernels, which the copies since the last
// wait could have run beside.
void credit_turns(Nanoseconds waited);

}  // namespace copyplan::intercept::record
