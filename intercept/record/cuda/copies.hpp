#pragma once

#include "intercept/preload/hook.hpp"

// Each makes the call, and records it if it succeeds.
namespace copyplan::intercept::cuda {

// `make` says whether it succeeded.
void record_copy(const Copy& copy, FunctionRef<bool()> take_turn, FunctionRef<bool()> make);

void record_launch(Call& call);
// Other work that a later copy may have to wait for.
void record_queued(Call& call);
// A call without a stream waits for all of them.
void record_stream_wait(Call& call);
void record_event_wait(Call& call);
void record_pin(std::size_t bytes, FunctionRef<bool()> make);
void record_unpin(Call& call, Word memory);

}  // namespace copyplan::intercept::cuda
