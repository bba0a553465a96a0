#pragma once

#include "intercept/preload/hook.hpp"

// The rules and the steps of rerouting that hold in every API.
namespace copyplan::intercept {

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
