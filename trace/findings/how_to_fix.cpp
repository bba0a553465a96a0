#include <fmt/core.h>

#include "trace/findings/losses.hpp"

namespace copyplan::trace {
namespace {

// One framework's or API's way to do each thing. Each entry completes a sentence of how_to_fix.
struct Phrasebook {
  std::string_view pinned_upload;
  std::string_view pinned_download;
  std::string_view reused_target;
  std::string_view joined_upload;
  std::string_view joined_download;
  std::string_view finish;
  std::string_view pin_once;
  std::string_view overlap;
  std::string_view plain_buffer =
      "`CL_MEM_READ_WRITE` alone, and move data with `clEnqueueWriteBuffer` and "
      "`clEnqueueReadBuffer`";
};

constexpr Phrasebook cuda_phrases{
    .pinned_upload = "allocate it once with `cudaMallocHost`, or `cudaHostRegister` it",
    .pinned_download = "allocate it once with `cudaMallocHost`, or `cudaHostRegister` it",
    .reused_target = "allocate it once, best with `cudaMallocHost`",
    .joined_upload = "lay them side by side, and call `cudaMemcpy` once",
    .joined_download = "collect them in one device buffer, and call `cudaMemcpy` once",
    .finish = "`cudaStreamSynchronize`",
    .pin_once = "move `cudaMallocHost` or `cudaHostRegister` out of the loop",
    .overlap = "`cudaMemcpyAsync` from pinned memory, in a second stream"};

constexpr Phrasebook opencl_phrases{
    .pinned_upload = "create a buffer with `CL_MEM_ALLOC_HOST_PTR`, map it once, and use that pointer",
    .pinned_download = "create a buffer with `CL_MEM_ALLOC_HOST_PTR`, map it once, and use that pointer",
    .reused_target = "allocate it once, best by mapping a `CL_MEM_ALLOC_HOST_PTR` buffer",
    .joined_upload = "lay them side by side, and call `clEnqueueWriteBuffer` once",
    .joined_download = "collect them in one buffer, and call `clEnqueueReadBuffer` once",
    .finish = "`clFinish`",
    .pin_once = "create and map the buffer before the loop",
    .overlap = "a non-blocking call on a second queue, with an event to order them"};

constexpr Phrasebook pytorch_phrases{
    .pinned_upload = "`DataLoader(pin_memory=True)`, or keep a tensor made with `pin_memory=True`",
    .pinned_download = "keep `out = torch.empty(shape, pin_memory=True)`, and call `out.copy_(tensor)`",
    .reused_target = "keep `out = torch.empty(shape, pin_memory=True)`, and call `out.copy_(tensor)`",
    .joined_upload = "`torch.stack` or `torch.cat` them on the CPU, and call `.to(device)` once",
    .joined_download = "`torch.stack` them on the GPU, and call `.cpu()` or `.tolist()` once",
    .finish = "`torch.cuda.synchronize()`",
    .pin_once = "make one tensor with `pin_memory=True` before the loop, and `copy_` into it",
    .overlap = "`.to(device, non_blocking=True)` on pinned tensors, in a `torch.cuda.Stream()` of its own"};

constexpr Phrasebook cupy_phrases{
    .pinned_upload = "keep an array from `cupyx.empty_pinned`, and pass it to `array.set`",
    .pinned_download = "keep an array from `cupyx.empty_pinned`, and call `array.get(out=...)`",
    .reused_target = "keep an array from `cupyx.empty_pinned`, and call `array.get(out=...)`",
    .joined_upload = "`numpy.stack` them, and call `cupy.asarray` once",
    .joined_download = "`cupy.stack` them, and call `.get()` once",
    .finish = "`cupy.cuda.Device().synchronize()`",
    .pin_once = "call `cupyx.empty_pinned` before the loop, and leave the pinned memory pool on",
    .overlap = "`set` or `get(blocking=False)` on pinned arrays, in a `cupy.cuda.Stream(non_blocking=True)`"};

constexpr Phrasebook jax_phrases{
    .pinned_upload = "keep it in an array whose sharding has `memory_kind=\"pinned_host\"`",
    .pinned_download = "`jax.device_put` it to a sharding with `memory_kind=\"pinned_host\"`",
    .reused_target = "`jax.device_put` it to a sharding with `memory_kind=\"pinned_host\"`",
    .joined_upload = "`numpy.stack` them, and call `jax.device_put` once",
    .joined_download = "`jnp.stack` them, and call `jax.device_get` once",
    .finish = "`block_until_ready()`",
    .pin_once = "keep the array that holds it alive across steps",
    .overlap = "call `jax.device_put` for the next batch before you wait for this one's result"};

constexpr Phrasebook numba_phrases{
    .pinned_upload = "keep an array from `cuda.pinned_array`",
    .pinned_download = "keep an array from `cuda.pinned_array`, and pass it to `copy_to_host`",
    .reused_target = "keep an array from `cuda.pinned_array`, and pass it to `copy_to_host`",
    .joined_upload = "`numpy.stack` them, and call `cuda.to_device` once",
    .joined_download = "collect them in one device array, and call `copy_to_host` once",
    .finish = "`cuda.synchronize()`",
    .pin_once = "move `cuda.pinned_array` or `with cuda.pinned(...)` out of the loop",
    .overlap = "pinned arrays, and a `cuda.stream()` of its own as `stream=`"};

constexpr Phrasebook pyopencl_phrases{
    .pinned_upload = "keep the array that `cl.enqueue_map_buffer` gives for an `ALLOC_HOST_PTR` buffer",
    .pinned_download = "keep the array that `cl.enqueue_map_buffer` gives for an `ALLOC_HOST_PTR` buffer",
    .reused_target = "make the array once, and pass it to each `cl.enqueue_copy` or `get(ary=...)`",
    .joined_upload = "`numpy.stack` them, and call `cl.enqueue_copy` once",
    .joined_download = "collect them in one buffer, and call `cl.enqueue_copy` once",
    .finish = "`queue.finish()`",
    .pin_once = "create and map the buffer before the loop",
    .overlap = "`cl.enqueue_copy(..., is_blocking=False)` on a second `cl.CommandQueue`",
    .plain_buffer = "`mem_flags.READ_WRITE` alone and no `hostbuf`, and move data with `cl.enqueue_copy`"};

const Phrasebook& phrases_for(const Evidence& evidence) {
  switch (evidence.trace.sites[evidence.group.site].framework) {
    case Framework::pytorch:
      return pytorch_phrases;
    case Framework::cupy:
      return cupy_phrases;
    case Framework::jax:
      return jax_phrases;
    case Framework::numba:
      return numba_phrases;
    case Framework::pyopencl:
      return pyopencl_phrases;
    case Framework::none:
      break;
  }
  return evidence.trace.devices[evidence.group.device].api == Api::opencl ? opencl_phrases : cuda_phrases;
}

std::string fix_for_wait(const Evidence& evidence, const Phrasebook& phrases) {
  std::string fix = fmt::format(
      "A faster copy would save none of it. Call {} before you start a timer, and time the kernels on their "
      "own.",
      phrases.finish);
  if (evidence.loss.calls.calls < 2) fix += " A first run also compiles them.";
  if (evidence.prices && evidence.prices->profile().device.kind == DeviceKind::integrated) {
    fix += " On an integrated GPU, check the power mode; mapped or managed memory needs no copy at all.";
  }
  return fix;
}

// A link that has trained down is slow for every copy.
std::string fix_for_slow_link(const Evidence& evidence) {
  const Seconds fastest = evidence.group.fastest;
  if (fastest > Seconds{} && Portion::of(evidence.group).time_each() > 2 * fastest) {
    return "The fastest of them took under half the mean time, so look for other copies that share the link, "
           "in this job or another.";
  }
  return "Run `copyplan doctor` on the traced host. If its link is as fast as this profile's, other copies "
         "shared it, or the memory is on a far NUMA node.";
}

}  // namespace

std::string how_to_fix(const Evidence& evidence) {
  const Phrasebook& phrases = phrases_for(evidence);
  const bool up = evidence.group.operation == Operation::upload;
  switch (evidence.loss.cause) {
    case Cause::not_pinned:
      return fmt::format("Use pinned memory: {}.", up ? phrases.pinned_upload : phrases.pinned_download);
    case Cause::page_faults:
      return fmt::format("Reuse the destination: {}.", phrases.reused_target);
    case Cause::many_small_copies:
      return fmt::format("Join them: {}.", up ? phrases.joined_upload : phrases.joined_download);
    case Cause::queued_work:
      return fix_for_wait(evidence, phrases);
    case Cause::pinned_each_time:
      return fmt::format("Pin once and reuse it: {}.", phrases.pin_once);
    case Cause::degraded_link:
      return fix_for_slow_link(evidence);
    case Cause::duplicate:
      return up ? "Upload it once, and keep it on the device."
                : "Download it once, and keep the host's copy.";
    case Cause::round_trip:
      return up ? "Keep it on the device, and use it there." : "Keep the host's copy, and use that.";
    case Cause::implicit_transfer:
      return fmt::format("Create the buffer once, with {}.", phrases.plain_buffer);
    case Cause::no_overlap:
      return fmt::format("Copy {} while the kernels run: {}.", up ? "the next input" : "the last result",
                         phrases.overlap);
  }
  return {};
}

}  // namespace copyplan::trace
