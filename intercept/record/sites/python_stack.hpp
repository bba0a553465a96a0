#pragma once

#include "intercept/record/sites/python_frames.hpp"

// Picks the frame that a user would look at: the innermost of their own, or failing that of a library that is
// no framework, or the innermost of all.
namespace copyplan::intercept::record {

struct PythonSite {
  RowIndex row = 0;  // Zero if the thread has no frame.
  bool is_users = false;
};

PythonSite own_python_site();
// For any other thread to ask.
PythonSite main_python_site();

}  // namespace copyplan::intercept::record
