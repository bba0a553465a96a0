#pragma once

#include "intercept/record/tables.hpp"

// Where in the program a call comes from: the user's line of Python, or else the native stack.
namespace copyplan::intercept::record {

RowIndex own_site();

// The same, but a copy on a thread that runs none of the user's Python, such as one of JAX's, is put down to
// the line that the main thread is at.
RowIndex copy_site(std::size_t bytes);

}  // namespace copyplan::intercept::record
