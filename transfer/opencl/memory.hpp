#pragma once

#include "transfer/opencl/context.hpp"

namespace copyplan::opencl {

Owned<cl_mem> create_buffer(cl_context context, cl_mem_flags flags, Bytes size, void* host);
// Waits for the queue.
std::byte* map_buffer(cl_command_queue queue, cl_mem buffer, cl_map_flags flags, Bytes offset, Bytes size);

// OpenCL has no call to pin. Drivers pin the host side of an ALLOC_HOST_PTR buffer (for null `data`) or a
// USE_HOST_PTR one, and use DMA when a read or write is given its mapped pointer.
std::unique_ptr<HostBuffer> pin(const ContextOwner& context, std::byte* data, Bytes size);
// Nor can it be asked about a pointer, so this knows only the memory from pin.
PinnedRange pinned_range_of(const Context& context, const std::byte* host);

std::unique_ptr<SharedBuffer> share(const ContextOwner& context, Strategy strategy, Direction direction,
                                    std::byte* data, Bytes size);

}  // namespace copyplan::opencl
