#pragma once

#include "intercept/opencl/command.hpp"

namespace copyplan::intercept::opencl {

// A read or a write: makes it or reroutes it, and records it. `shrink` turns the call's arguments into those
// of the same call for its first byte or pixel alone.
void carry_out(const Copy& given, const Command& command, FunctionRef<void(Arguments&)> shrink);

// Any other command that moves bytes. It is only recorded.
void record_only(Copy given, const Command& command, bool blocking);

}  // namespace copyplan::intercept::opencl
