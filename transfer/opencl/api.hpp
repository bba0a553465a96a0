#pragma once

#include "transfer/probe_backend.hpp"

namespace copyplan::opencl {

// In place of the system's. It counts only before any other call, and `file` must last.
void use_loader(const char* file);

std::vector<Device> list_devices();
Device describe(void* device_id);
void* device_at(int ordinal);

// In a context of its own, or in the caller's.
std::shared_ptr<ProbeBackend> open(int ordinal);
std::shared_ptr<ProbeBackend> adopt(void* context, void* device_id);
// Its device memory is an ImageRegion, in place of a cl_mem.
std::shared_ptr<ProbeBackend> adopt_for_images(void* context, void* device_id);

void* context_of(void* queue);
void* device_of(void* queue);

}  // namespace copyplan::opencl
