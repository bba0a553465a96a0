#pragma once

#include "intercept/record/job.hpp"

// What can be told cheaply of the source of a large upload from pageable memory.
namespace copyplan::intercept::record {

// Before the call.
void note_storage_reads(Api api);

// After the call, which took `time`: whether it was slow, and read much of its source from storage.
bool was_read_from_storage(const Copy& copy, Nanoseconds time);

// After the call: whether this block has gone up from the same address before, and a sample of it is the
// same.
bool repeats_its_source(const Copy& copy, std::uint8_t device);

}  // namespace copyplan::intercept::record
