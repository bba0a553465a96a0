#pragma once

#include "state.hpp"

namespace simulated_cuda {

[[noreturn]] void invalidate(Capture& capture, CUresult result);

// For what cuda.h calls a potentially unsafe call. Invalidates each capture that forbids it to this thread.
void refuse_if_unsafe();

// The legacy stream cannot be used while a blocking stream of its context captures.
void refuse_implicit_capture(const Stream& stream);

// For calls that synchronise the device, which no mode allows. Says whether there was a capture.
bool invalidate_captures_of(const ContextOwner& context);

void join_capture(Stream& stream, const std::shared_ptr<Capture>& capture);
void close_capture(const std::shared_ptr<Capture>& capture);

}  // namespace simulated_cuda
