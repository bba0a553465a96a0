#pragma once

#include "intercept/opencl/command.hpp"

// Commands and waits. Each makes the call, and records it if it succeeds.
namespace copyplan::intercept::opencl {

// `make` says whether it succeeded.
void record_copy(const Copy& copy, const Command& command, FunctionRef<bool()> take_turn,
                 FunctionRef<bool()> make);

// A kernel, or other work that a later copy may have to wait for.
void record_command(const Command& command, bool is_kernel);
template <std::size_t waits_at, bool is_kernel = false>
void record_work(Call& call) {
  record_command({call, waits_at}, is_kernel);
}

// A blocking map that moves nothing is a wait, or else the pinning of `memory`.
void record_idle_map(cl_mem memory, bool blocks, const Command& command);

void record_finish(Call& call, cl_command_queue queue);
void record_wait_for_events(Call& call, cl_uint count, const cl_event* list);
void release_queue(Call& call, cl_command_queue queue);
void create_user_event(Call& call);

}  // namespace copyplan::intercept::opencl
