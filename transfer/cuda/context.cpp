#include "transfer/cuda/context.hpp"

#include <array>

#include "base/error.hpp"
#include "transfer/cuda/api.hpp"

namespace copyplan::cuda {
namespace {

int exchange_capture_mode(const Driver& api, int mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  api.cuThreadExchangeStreamCaptureMode(&exchanged);
  return exchanged;
}

class RelaxedCapture {
 public:
  RelaxedCapture() = default;
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { exchange_capture_mode(driver(), before_); }

 private:
  int before_ = exchange_capture_mode(driver(), CU_STREAM_CAPTURE_MODE_RELAXED);
};

CUcontext current_context(const Driver& api) {
  CUcontext current = nullptr;
  api.cuCtxGetCurrent(&current);
  return current;
}

void pop_context(const Driver& api) {
  CUcontext left = nullptr;
  api.cuCtxPopCurrent(&left);
}

// Calls `step` with `handle` as the current context. It must live, unless it is null or already current.
template <class Step>
CUresult in_context(const Driver& api, CUcontext handle, Step step) {
  if (!handle || handle == current_context(api)) return step();
  if (const CUresult pushed = api.cuCtxPushCurrent(handle); pushed != CUDA_SUCCESS) return pushed;
  const CUresult result = step();
  pop_context(api);
  return result;
}

// Throws if a context that lives cannot be marked. Taking it for dead would send the copy to the default
// stream of another context.
[[gnu::cold]] std::optional<ContextId> id_by_marker(const Driver& api, CUcontext handle) {
  ContextMarker marker;
  const CUresult result = in_context(api, handle, [&] { return find_lasting_marker(api, marker); });
  if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_CONTEXT_IS_DESTROYED) return std::nullopt;
  check(result, "use the context");
  return marker.id;
}

// Null asks about the current context, which is safe even if that is dead.
std::optional<ContextId> id_of(const Driver& api, CUcontext handle) {
  if (!api.cuCtxGetId) return id_by_marker(api, handle);
  unsigned long long id = 0;
  if (api.cuCtxGetId(handle, &id) != CUDA_SUCCESS) return std::nullopt;
  return id;
}

bool primary_is_active(CUdevice device) {
  unsigned flags = 0;
  int active = 0;
  return driver().cuDevicePrimaryCtxGetState(device, &flags, &active) == CUDA_SUCCESS && active != 0;
}

// Null if it is not active: asking must not create it.
CUcontext active_primary(CUdevice device) {
  CUcontext primary = nullptr;
  if (!primary_is_active(device)) return nullptr;
  const RelaxedCapture relaxed;
  check(driver().cuDevicePrimaryCtxRetain(&primary, device), "open the device");
  driver().cuDevicePrimaryCtxRelease(device);
  return primary;
}

struct Owner {
  CUcontext context = nullptr;
  CUdevice device = CU_DEVICE_INVALID;
  AddressRange range;
};

// Nobody for an address that the driver does not know.
Owner owner_of(CUdeviceptr address) {
  Owner owner;
  std::array asked{CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, asked.size()> answers{&owner.context, &owner.device, &owner.range.start,
                                          &owner.range.size};
  const CUresult result =
      driver().cuPointerGetAttributes(asked.size(), asked.data(), answers.data(), address);
  return result == CUDA_SUCCESS ? owner : Owner{};
}

// `handle` must live, or be current.
bool is_on(CUdevice device, CUcontext handle) {
  CUdevice found = -1;
  return in_context(driver(), handle, [&] { return driver().cuCtxGetDevice(&found); }) == CUDA_SUCCESS &&
         found == device;
}

}  // namespace

Context::Context(CUdevice device, CUcontext handle) : device_{device}, handle_{handle} {
  const RelaxedCapture relaxed;
  if (!handle_) {
    is_new_ = !primary_is_active(device);
    check(api_.cuDevicePrimaryCtxRetain(&handle_, device), "open the device");
    retained_ = true;
  }
  const CUresult result = identify();
  if (result != CUDA_SUCCESS && retained_) api_.cuDevicePrimaryCtxRelease(device_);
  check(result, "open the device");
}

CUresult Context::identify() {
  if (!api_.cuCtxGetId) {
    ContextMarker& marker = marker_.emplace();
    const CUresult result = in_context(api_, handle_, [&] { return find_lasting_marker(api_, marker); });
    id_ = marker.id;
    return result;
  }
  unsigned long long id = 0;
  const CUresult result = api_.cuCtxGetId(handle_, &id);
  id_ = id;
  if (result != CUDA_SUCCESS || retained_ || handle_ == active_primary(device_)) return result;
  return in_context(api_, handle_, [&] { return marker_.emplace().place(api_); });
}

Context::~Context() {
  if (marker_ && api_.cuCtxGetId) {
    release([marker = *marker_](const Driver& api) {
      marker.on_host ? api.cuMemFreeHost(reinterpret_cast<void*>(marker.address))
                     : api.cuMemFree(marker.address);
    });
  }
  // After a reset too, which releases nothing.
  if (retained_) {
    const RelaxedCapture relaxed;
    api_.cuDevicePrimaryCtxRelease(device_);
  }
}

CUcontext Context::live_handle() const noexcept {
  // The primary context keeps its handle through a reset, and gets a new id.
  if (!marker_) return primary_is_active(device_) && id_of(api_, handle_) == id_ ? handle_ : nullptr;
  return marker_->context(api_);
}

AddressRange Context::owned_around(CUdeviceptr memory) const {
  const Owner owner = owner_of(memory);
  if (owner.context) return owner.context == handle_ ? owner.range : AddressRange{};
  // Memory from a pool or a mapping belongs to a device, and to no context. Its range is a reservation, in
  // which other devices' memory may be mapped too.
  return {memory, owner.device == device_ ? 1U : 0U};
}

bool Context::is_current() const noexcept {
  return current_context(api_) == handle_ &&
         (api_.cuCtxGetId ? id_of(api_, nullptr) == id_ : live_handle() != nullptr);
}

std::optional<ThreadSettings> Context::try_enter() const noexcept {
  const bool switched = !is_current();
  if (switched) {
    CUcontext live = live_handle();
    if (!live || api_.cuCtxPushCurrent(live) != CUDA_SUCCESS) return std::nullopt;
  }
  return ThreadSettings{switched, exchange_capture_mode(api_, CU_STREAM_CAPTURE_MODE_RELAXED)};
}

ThreadSettings Context::enter() const {
  if (const auto before = try_enter()) return *before;
  throw Exception{Failure::failed, "the CUDA context that this was made in has been destroyed or reset"};
}

void Context::leave(ThreadSettings before) const noexcept {
  exchange_capture_mode(api_, before.capture_mode);
  if (before.switched) pop_context(api_);
}

CUcontext current_context_on(CUdevice device) {
  const Driver& api = driver();
  CUdevice current = -1;
  const bool on_it = api.cuCtxGetDevice(&current) == CUDA_SUCCESS && current == device && id_of(api, nullptr);
  return on_it ? current_context(api) : nullptr;
}

std::pair<ContextId, int> current_context_id() {
  CUdevice device = 0;
  check(driver().cuCtxGetDevice(&device), "use the current context");
  const auto id = id_of(driver(), nullptr);
  if (!id) fail(CUDA_ERROR_INVALID_CONTEXT, "use the current context");
  return {*id, device};
}

ContextView choose_context(const Context& home, CUstream stream, const void* device_memory) {
  const Driver& api = driver();
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  CUcontext named = nullptr;
  if (is_default) {
    named = current_context(api);
  } else if (api.cuStreamGetCtx(stream, &named) != CUDA_SUCCESS) {
    named = nullptr;  // The copy itself will say what is wrong with the stream.
  }
  // Asking for an id would otherwise put a marker into another device's memory.
  if (!api.cuCtxGetId && named && !is_on(home.device(), named)) named = nullptr;
  const auto id = named ? id_of(api, is_default ? nullptr : named) : std::nullopt;
  if (id == home.id()) return {named, id};

  CUcontext at_home = home.live_handle();
  const auto memory_owner = [&] {
    return device_memory ? owner_of(reinterpret_cast<CUdeviceptr>(device_memory)).context : nullptr;
  };
  // A program that made the mover and the memory in one context means that context's default stream.
  if (id && is_on(home.device(), named) && !(is_default && at_home && memory_owner() == at_home))
    return {named, id};
  if (at_home) return {at_home, home.id()};
  CUcontext owner = memory_owner();
  if (owner && is_on(home.device(), owner)) return {owner, id_of(api, owner)};
  CUcontext primary = active_primary(home.device());
  return {nullptr, primary ? id_of(api, primary) : std::nullopt};
}

}  // namespace copyplan::cuda
