#include "intercept/cuda/screen.hpp"

#include "intercept/preload/gate.hpp"

namespace copyplan::intercept::cuda {
namespace {

enum class Memory { ordinary, pinned, managed, device, unknown };

constinit RerouterEntry<decltype(copyplan_reroute_cuda)> cuda_entry{"copyplan_reroute_cuda"};
constinit std::atomic<void*> get_attributes{};

// Memory that kernels reach through HMM is still ordinary: the driver copies it as slowly.
Memory memory_at(CUdeviceptr address) {
  if (!get_attributes) get_attributes = find_in_library(driver_library, "cuPointerGetAttributes");
  const auto ask = reinterpret_cast<decltype(&cuPointerGetAttributes)>(get_attributes.load());
  unsigned type = 0;
  unsigned managed = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void*, 2> answers{&type, &managed};
  if (!ask || ask(asked.size(), asked.data(), answers.data(), address) != CUDA_SUCCESS)
    return Memory::unknown;
  if (managed != 0) return Memory::managed;
  return type == 0 ? Memory::ordinary : type == CU_MEMORYTYPE_HOST ? Memory::pinned : Memory::device;
}

// Finds the direction, or why the copy is not ours.
std::optional<Reason> orient(const End& to, const End& from, bool& upload) {
  const Memory target = memory_at(to.address);
  const Memory source = memory_at(from.address);
  if (target == Memory::unknown || source == Memory::unknown) return Reason::invalid;
  if (target == Memory::pinned || source == Memory::pinned) return Reason::pinned;
  if (target == Memory::managed || source == Memory::managed) return Reason::managed_or_device;
  if (target == source) return target == Memory::device ? Reason::managed_or_device : Reason::unknown_form;
  upload = target == Memory::device;
  const bool as_stated = (upload ? from : to).stated != CU_MEMORYTYPE_DEVICE &&
                         (upload ? to : from).stated != CU_MEMORYTYPE_HOST;
  return as_stated ? std::nullopt : std::optional{Reason::invalid};
}

CUresult leave(Reason reason, std::size_t bytes, OwnCall own_call) {
  settings().count_left(reason, bytes);
  return own_call();
}

CUresult hand_over(const Call& call, OwnCall own_call) {
  auto* const reroute = cuda_entry.get();
  return reroute ? reroute(call, own_call) : leave(Reason::our_failure, call.bytes, own_call);
}

}  // namespace

CUresult screen(const std::optional<Shape>& shape, std::size_t bytes, Form form, CUstream stream,
                OwnCall own_call) {
  const Visit visit;
  if (!visit.admits(bytes)) return own_call();
  if (!shape) return leave(Reason::unknown_form, bytes, own_call);
  Call call{.form = form, .stream = stream, .bytes = bytes, .widths = &shape->width, .rows = shape->rows};
  if (const auto reason = orient(shape->to, shape->from, call.upload)) return leave(*reason, bytes, own_call);
  const End& host = call.upload ? shape->from : shape->to;
  const End& device = call.upload ? shape->to : shape->from;
  call.hosts = &host.address;
  call.devices = &device.address;
  call.host_pitch = host.pitch;
  call.device_pitch = device.pitch;
  return hand_over(call, own_call);
}

CUresult screen(const std::optional<Batch>& batch, std::size_t bytes, CUstream stream, OwnCall own_call) {
  const Visit visit;
  if (!visit.admits(bytes)) return own_call();
  if (!batch) return leave(Reason::unknown_form, bytes, own_call);
  if (stream == CU_STREAM_LEGACY) return leave(Reason::invalid, bytes, own_call);
  Call call{
      .form = Form::batch, .stream = stream, .bytes = bytes, .pieces = batch->count, .widths = batch->sizes};
  if (const auto reason = orient({batch->to[0]}, {batch->from[0]}, call.upload))
    return leave(*reason, bytes, own_call);
  call.hosts = call.upload ? batch->from : batch->to;
  call.devices = call.upload ? batch->to : batch->from;
  return hand_over(call, own_call);
}

}  // namespace copyplan::intercept::cuda
