#pragma once

#include "intercept/reroute/interface.hpp"

// What the preloaded library is to do in this process.
namespace copyplan::intercept {

// False if another copy of the library comes before this one, and in copyplan's own probe worker.
bool is_active();
bool reroutes();

// The first `size` bytes of the file that the variable names, shared with the job's other processes, or null.
void* map_job_file(const char* variable, std::size_t size);

// Null unless it has been loaded, by this call if `load` is set. A child that was forked after that has
// neither its threads nor a working driver, and gets null too.
const Rerouter* rerouter(bool load);

}  // namespace copyplan::intercept
