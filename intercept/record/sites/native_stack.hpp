#pragma once

#include "intercept/record/tables.hpp"

namespace copyplan::intercept::record {

// This thread's stack, without the frames of drivers and frameworks. The command finds their lines
// afterwards.
RowIndex native_site();

// The innermost that has a library on this thread's stack. It unwinds the stack, which takes long.
trace::Framework native_framework();

}  // namespace copyplan::intercept::record
