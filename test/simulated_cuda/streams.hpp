#pragma once

#include "entry.hpp"

namespace simulated_cuda {

CUstream create_stream(const ContextOwner& context, Stream::Kind kind);
void destroy_stream(CUstream handle);

// Also knows the null, legacy and per-thread handles.
StreamOwner stream_at(const Call& call, CUstream handle);

// Those of other threads that keep work out of this stream.
void wait_for_pageable_copies(const Stream& stream);

// Queues the work, or adds it to the stream's capture. In that case the position is empty.
Position submit(const StreamOwner& stream, Work work, std::vector<Position> after = {});

// Where the other streams are that the next work of this one must follow: the legacy stream's ordering.
std::vector<Position> implicit_dependencies(const Stream& stream);

// Both end the delay of the work up to that position, so that only code that does not wait is kept waiting.
bool poll(const Position& position);
void wait_for(Lock& lock, const Position& position);

void wait_for_stream(Lock& lock, const StreamOwner& stream);
void wait_for_context(Lock& lock, const ContextOwner& context);

}  // namespace simulated_cuda
