#pragma once

#include "transfer/cuda/context.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan::cuda {

DeviceMemory allocate_device(const ContextOwner& context, Bytes size);
std::unique_ptr<HostBuffer> allocate_host(const ContextOwner& context, Allocation allocation, Bytes size);
std::unique_ptr<HostBuffer> register_host(const ContextOwner& context, std::byte* data, Bytes size);
std::unique_ptr<SharedBuffer> share(const ContextOwner& context, Strategy strategy, std::byte* data,
                                    Bytes size);

Bytes free_device_bytes();
PinnedRange pinned_range_of(const std::byte* host);

}  // namespace copyplan::cuda
