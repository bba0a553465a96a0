#pragma once

#include "transfer/probe_backend.hpp"

// In a build without CUDA, each of these throws no_such_device.
namespace copyplan::cuda {

std::vector<Device> list_devices();
Device describe(int ordinal);
int ordinal_of(const void* device_pointer);

// The id of the thread's context, and the ordinal of its device.
std::pair<ContextId, int> current_context_id();

// In the thread's current context if that is on this device, else in the primary one.
std::shared_ptr<ProbeBackend> open(int ordinal);

}  // namespace copyplan::cuda
