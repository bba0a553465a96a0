#include "contexts.hpp"

#include "capture.hpp"
#include "entry.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

// The primary contexts have the first slots. The others take the lowest that is free, as addresses are
// reused.
CUcontext handle_in_slot(int slot) { return reinterpret_cast<CUcontext>(std::uintptr_t{0x100} * (slot + 1)); }
CUcontext primary_handle(CUdevice device) { return handle_in_slot(valid_device(device)); }

bool is_primary(CUcontext handle) {
  for (CUdevice device = 0; device < state().devices; ++device) {
    if (handle == primary_handle(device)) return true;
  }
  return false;
}

CUcontext current_handle() {
  const auto& stack = thread_state().context_stack;
  return stack.empty() ? nullptr : stack.back();
}

// The current one, if the handle is null.
ContextOwner context_at(CUcontext handle) {
  if (!handle) handle = current_handle();
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  const auto found = state().contexts.find(handle);
  require(found != state().contexts.end(), CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return found->second;
}

void push_context(CUcontext handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  if (!is_primary(handle) && !state().contexts.contains(handle)) abort_on_dead("context");
  thread_state().context_stack.push_back(handle);
}

void start_context(CUcontext handle, CUdevice device, unsigned flags) {
  const auto context = std::make_shared<Context>();
  context->handle = handle;
  context->device = device;
  context->flags = flags;
  context->legacy_stream = create_stream(context, Stream::Kind::legacy);
  state().contexts.emplace(handle, context);
}

void create_context(CUcontext* created, unsigned flags, CUdevice device) {
  int slot = max_devices;
  while (state().contexts.contains(handle_in_slot(slot))) ++slot;
  output(created) = handle_in_slot(slot);
  start_context(*created, valid_device(device), flags);
  push_context(*created);
}

void end_context(Lock& lock, CUcontext handle) {
  auto entry = state().contexts.extract(handle);
  if (!entry) return;
  const ContextOwner& context = entry.mapped();
  wait_for_context(lock, context);
  for (const auto& [stream_handle, stream] : std::map{state().streams.live}) {
    if (stream->context == context) destroy_stream(stream_handle);
  }
  state().events.remove_all_of(context);
  state().modules.remove_all_of(context);
  state().functions.remove_all_of(context);
  release_memory_of(context);
}

void release_primary(Lock& lock, CUdevice device) {
  int& users = state().primary_users[valid_device(device)];
  require(users > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--users == 0) end_context(lock, primary_handle(device));
}

void synchronise_context(Lock& lock, const ContextOwner& context) {
  require(!invalidate_captures_of(context), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  wait_for_context(lock, context);
  require_healthy(*context);
}

}  // namespace

ContextOwner current_context() {
  ContextOwner context = context_at(nullptr);
  require_healthy(*context);
  return context;
}

ENTRY(cuDevicePrimaryCtxRetain, , 7000, (CUcontext * context, CUdevice device), {
  output(context) = primary_handle(device);
  if (!state().contexts.contains(*context)) start_context(*context, device, 0);
  ++state().primary_users[device];
});
ENTRY(cuDevicePrimaryCtxRelease, , 7000, (CUdevice device), release_primary(call.lock, device));
ENTRY(cuDevicePrimaryCtxRelease, _v2, 11000, (CUdevice device), release_primary(call.lock, device));
// The context is then inactive until it is retained again.
ENTRY(cuDevicePrimaryCtxReset, , 7000, (CUdevice device), end_context(call.lock, primary_handle(device)));
ENTRY(cuDevicePrimaryCtxReset, _v2, 11000, (CUdevice device), end_context(call.lock, primary_handle(device)));
ENTRY(cuDevicePrimaryCtxGetState, , 7000, (CUdevice device, unsigned* flags, int* active), {
  output(active) = state().contexts.contains(primary_handle(device));
  output(flags) = 0;
});

ENTRY(cuCtxCreate, _v2, 3020, (CUcontext * context, unsigned flags, CUdevice device),
      create_context(context, flags, device));
ENTRY(cuCtxCreate, _v3, 11040, (CUcontext * context, void*, int, unsigned flags, CUdevice device),
      create_context(context, flags, device));
ENTRY(cuCtxCreate, _v4, 12050, (CUcontext * context, void*, unsigned flags, CUdevice device),
      create_context(context, flags, device));
ENTRY(cuCtxDestroy, _v2, 4000, (CUcontext context), {
  require(context != nullptr);
  require(!is_primary(context) && state().contexts.contains(context), CUDA_ERROR_INVALID_CONTEXT);
  end_context(call.lock, context);
  if (current_handle() == context) thread_state().context_stack.pop_back();
});

ENTRY(cuCtxGetCurrent, , 4000, (CUcontext * context), output(context) = current_handle());
ENTRY(cuCtxPushCurrent, _v2, 4000, (CUcontext context), push_context(context));
ENTRY(cuCtxPopCurrent, _v2, 4000, (CUcontext * context), {
  require(current_handle() != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  if (context) *context = current_handle();
  thread_state().context_stack.pop_back();
});
ENTRY(cuCtxSetCurrent, , 4000, (CUcontext context), {
  auto& stack = thread_state().context_stack;
  const std::size_t depth = stack.size();
  if (context) push_context(context);
  if (depth > 0) stack.erase(stack.begin() + depth - 1);
});

ENTRY(cuCtxGetDevice, , 2000, (CUdevice * device), output(device) = context_at(nullptr)->device);
ENTRY(cuCtxGetDevice, _v2, 13000, (CUdevice * device, CUcontext context),
      output(device) = context_at(context)->device);
ENTRY(cuCtxGetFlags, , 7000, (unsigned* flags), output(flags) = context_at(nullptr)->flags);
ENTRY(cuCtxGetId, , 12000, (CUcontext context, unsigned long long* id), output(id) = context_at(context)->id);
ENTRY(cuCtxGetApiVersion, , 3020, (CUcontext context, unsigned* version), {
  context_at(context);
  output(version) = 3020;
});
ENTRY(cuCtxSynchronize, , 2000, (), synchronise_context(call.lock, context_at(nullptr)));
ENTRY(cuCtxSynchronize, _v2, 13000, (CUcontext context), synchronise_context(call.lock, context_at(context)));

}  // namespace simulated_cuda
