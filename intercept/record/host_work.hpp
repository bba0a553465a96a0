#pragma once

#include "intercept/record/job.hpp"

// A library may cast or gather the bytes on the host, in the same Python call that copies them. No driver
// sees that, so a thread of ours samples which call the main thread is in.
namespace copyplan::intercept::record {

// Lives through a recorded call, whose time is no host work. The main thread's first one starts the sampling.
class InDriver {
 public:
  InDriver();
  InDriver(const InDriver&) = delete;
  InDriver& operator=(const InDriver&) = delete;
  ~InDriver();
};

// A Python call that launches kernels does more than copy.
void discard_host_sample();

// Attributes to this copy what the current Python call has done before it, and will do after it.
void claim_host_work(const CallRecord& copy);

}  // namespace copyplan::intercept::record
