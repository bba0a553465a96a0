#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "explain/calls.hpp"

// The parts of calls_for that name a vendor's functions. `span` is the expression for the buffer's size.
namespace copyplan {

// Only `once` and `finally`.
Calls cuda_buffer_calls(Strategy strategy, std::string_view span);
Calls opencl_buffer_calls(Strategy strategy, std::string_view span);

// One direction, without the wait for its end.
std::vector<std::string> cuda_transfer_calls(Strategy strategy, Direction direction);
std::vector<std::string> opencl_transfer_calls(Strategy strategy, Direction direction);

std::vector<std::string> wait_calls(Api api, Wait wait);

}  // namespace copyplan
