#pragma once

#include "intercept/record/tables.hpp"

// Where in the program a call comes from: the user's line of Python, or else the native stack.
namespace copyplan::intercept::record {

RowIndex own_site();

// The same, but a copy on a thread that runs none of the user's Python, such as one of JAX's, is attributed
// to the line that the main thread is at.
RowIndex copy_site(std::size_t bytes);

// This thread's stack, without the frames of drivers and frameworks. The command finds their lines
// afterwards.
RowIndex native_site();

// The innermost that has a library on this thread's stack. It unwinds the stack, which takes long.
trace::Framework native_framework();

}  // namespace copyplan::intercept::record
