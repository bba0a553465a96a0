#pragma once

#include "transfer/probe_backend.hpp"

namespace copyplan::opencl {

std::vector<Device> list_devices();
Device describe(void* device_id);
void* device_at(int ordinal);

// In a context of its own, or in the caller's.
std::shared_ptr<ProbeBackend> open(int ordinal);
std::shared_ptr<ProbeBackend> adopt(void* context, void* device_id);

void* context_of(void* queue);
void* device_of(void* queue);

}  // namespace copyplan::opencl
