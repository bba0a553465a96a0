#pragma once

#include "intercept/preload/hook.hpp"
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

// The rules and the steps of rerouting that hold in every API.

// Pieces count by their mean size.
bool is_too_small(std::size_t bytes, std::size_t pieces = 1);

// True if nothing more is to be done with a call that is too small: it has been counted, and made.
bool passed_as_too_small(Call& call, std::size_t bytes, std::size_t pieces = 1);

// For a copy of pageable memory whose device side is in order.
std::optional<Reason> bypass_reason_of_host(const Copy& copy);

// The recorder may take the copy's turn early. Setting up must come first, since it takes the loader's lock,
// whose holder may be waiting for the stream.
void prepare_rerouting(const Copy& copy);

// Under `run`, reroutes the copy and returns true if it can. In every other case it makes `own_call`.
bool reroute(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<void()> own_call);

}  // namespace copyplan::intercept
