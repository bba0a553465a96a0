#include "transfer/cuda/context.hpp"

#include <array>

#include "base/error.hpp"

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

// Null asks about the current context, which is safe even if that is dead.
std::optional<ContextId> id_of(const Driver& api, CUcontext handle) {
  unsigned long long id = 0;
  if (api.cuCtxGetId(handle, &id) != CUDA_SUCCESS) return std::nullopt;
  return id;
}

CUcontext current_context(const Driver& api) {
  CUcontext current = nullptr;
  api.cuCtxGetCurrent(&current);
  return current;
}

void pop_context(const Driver& api) {
  CUcontext left = nullptr;
  api.cuCtxPopCurrent(&left);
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
  unsigned long long allocation = 0;
  CUdevice device = CU_DEVICE_INVALID;
  AddressRange range;
};

// Nobody for an address that the driver does not know.
Owner owner_of(CUdeviceptr address) {
  Owner owner;
  std::array asked{CU_POINTER_ATTRIBUTE_CONTEXT, CU_POINTER_ATTRIBUTE_BUFFER_ID,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                   CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, asked.size()> answers{&owner.context, &owner.allocation, &owner.device,
                                          &owner.range.start, &owner.range.size};
  const CUresult result =
      driver().cuPointerGetAttributes(asked.size(), asked.data(), answers.data(), address);
  return result == CUDA_SUCCESS ? owner : Owner{};
}

// `handle` must live.
bool is_on(CUdevice device, CUcontext handle) {
  const Driver& api = driver();
  if (current_context(api) == handle) return current_context_on(device) != nullptr;
  if (api.cuCtxPushCurrent(handle) != CUDA_SUCCESS) return false;
  const bool same = current_context_on(device) != nullptr;
  pop_context(api);
  return same;
}

}  // namespace

Context::Context(CUdevice device, CUcontext handle) : device_{device}, handle_{handle} {
  const RelaxedCapture relaxed;
  if (!handle_) {
    is_new_ = !primary_is_active(device);
    check(api_.cuDevicePrimaryCtxRetain(&handle_, device), "open the device");
    retained_ = true;
  }
  unsigned long long id = 0;
  const CUresult result = api_.cuCtxGetId(handle_, &id);
  if (result != CUDA_SUCCESS && retained_) api_.cuDevicePrimaryCtxRelease(device_);
  check(result, "open the device");
  id_ = id;
  if (!retained_ && handle_ != active_primary(device)) place_marker();
}

void Context::place_marker() {
  check(api_.cuCtxPushCurrent(handle_), "switch to the device");
  Marker marker;
  CUresult result = api_.cuMemAlloc(&marker.address, 1);
  if (result != CUDA_SUCCESS) {
    void* host = nullptr;
    result = api_.cuMemHostAlloc(&host, 1, CU_MEMHOSTALLOC_PORTABLE);
    marker = {.address = reinterpret_cast<CUdeviceptr>(host), .on_host = true};
  }
  marker.id = owner_of(marker.address).allocation;
  pop_context(api_);
  check(result, "open the device");
  marker_ = marker;
}

Context::~Context() {
  if (marker_) {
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
  const Owner owner = owner_of(marker_->address);
  return owner.allocation == marker_->id ? owner.context : nullptr;
}

AddressRange Context::owned_around(CUdeviceptr memory) const {
  const Owner owner = owner_of(memory);
  if (owner.context) return owner.context == handle_ ? owner.range : AddressRange{};
  // Memory from a pool or a mapping belongs to a device, and to no context. Its range is a reservation, in
  // which other devices' memory may be mapped too.
  return {memory, owner.device == device_ ? 1U : 0U};
}

bool Context::is_current() const noexcept { return current_context(api_) == handle_ && id_of(api_, nullptr) == id_; }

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

ContextView choose_context(const Context& home, CUstream stream, const void* device_memory) {
  const Driver& api = driver();
  const bool is_default = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
  CUcontext named = nullptr;
  if (is_default) {
    named = current_context(api);
  } else if (api.cuStreamGetCtx(stream, &named) != CUDA_SUCCESS) {
    named = nullptr;  // The copy itself will say what is wrong with the stream.
  }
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
