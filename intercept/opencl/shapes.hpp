#pragma once

#include <optional>

#include "intercept/counters.hpp"
#include "intercept/opencl/call.hpp"
#include "transfer/payload.hpp"

namespace copyplan::intercept::opencl {

// Why the call must be left to the driver, if it must. Throws if the driver refuses a question about it.
std::optional<Reason> objection_to(const Call& call, cl_context context);

// For a call without objections. An image's rows lie end to end, as an ImageRegion counts them.
Payload payload_of(const Call& call, void* device_memory);

// The same call for its first byte or pixel alone.
Call first_element_of(const Call& call);

}  // namespace copyplan::intercept::opencl
