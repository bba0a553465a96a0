#include "explain/vendor_calls.hpp"

#include <fmt/core.h>

namespace copyplan {

Calls cuda_buffer_calls(Strategy strategy, std::string_view span) {
  const bool mapped = strategy.transfer == Transfer::zero_copy || strategy.transfer == Transfer::kernel;
  const auto pinned = [&](std::string_view flags) {
    return Calls{.once = {fmt::format("cudaHostAlloc(&host, {}, {});", span, flags)},
                 .finally = {"cudaFreeHost(host);"}};
  };
  switch (strategy.allocation) {
    case Allocation::registered:
      return {.once = {fmt::format("cudaHostRegister(host, {}, cudaHostRegister{});", span,
                                   mapped ? "Mapped" : "Default")},
              .finally = {"cudaHostUnregister(host);"}};
    case Allocation::pinned:
      return pinned(mapped ? "cudaHostAllocMapped" : "cudaHostAllocDefault");
    case Allocation::write_combined:
      return pinned("cudaHostAllocWriteCombined");
    case Allocation::managed:
      return {.once = {"cudaMallocManaged(&host, bytes, cudaMemAttachGlobal);"},
              .finally = {"cudaFree(host);"}};
    default:
      return {};
  }
}

Calls opencl_buffer_calls(Strategy strategy, std::string_view span) {
  const auto create = [&](std::string_view flag, std::string_view pointer) {
    return fmt::format("backing = clCreateBuffer(context, CL_MEM_READ_WRITE | {}, {}, {}, &error);", flag,
                       span, pointer);
  };
  const std::string release = "clReleaseMemObject(backing);";
  switch (strategy.allocation) {
    case Allocation::registered:
      return {.once = {create("CL_MEM_USE_HOST_PTR", "host")}, .finally = {release}};
    case Allocation::pinned:
      return {
          .once =
              {create("CL_MEM_ALLOC_HOST_PTR", "NULL"),
               fmt::format(
                   "host = clEnqueueMapBuffer(queue, backing, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, {}, 0, "
                   "NULL, NULL, &error);",
                   span)},
          .finally = {"clEnqueueUnmapMemObject(queue, backing, host, 0, NULL, NULL);", release}};
    case Allocation::svm:
      return {
          .once =
              {"host = clSVMAlloc(context, CL_MEM_READ_WRITE, bytes, 0);",
               "clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, host, bytes, 0, NULL, NULL);"},
          .finally = {"clSVMFree(context, host);"}};
    default:
      return {};
  }
}

std::vector<std::string> cuda_transfer_calls(Strategy strategy, Direction direction) {
  const bool up = direction == Direction::h2d;
  const std::string_view to = up ? "device" : "host";
  const std::string_view from = up ? "host" : "device";
  const std::string_view kind = up ? "cudaMemcpyHostToDevice" : "cudaMemcpyDeviceToHost";
  const std::string launch = "kernel<<<grid, block, 0, stream>>>(host);";
  switch (strategy.transfer) {
    case Transfer::zero_copy:
      if (strategy.allocation == Allocation::pageable) return {launch};
      return {"cudaHostGetDevicePointer(&mapped, host, 0);", "kernel<<<grid, block, 0, stream>>>(mapped);"};
    case Transfer::on_demand:
      return {launch};
    case Transfer::prefetch:
      if (up)
        return {
            "cudaMemPrefetchAsync(host, bytes, on_device, 0, stream);  // CUDA 12: (host, bytes, ordinal, "
            "stream)",
            launch};
      return {launch,
              "cudaMemPrefetchAsync(host, bytes, on_host, 0, stream);  // CUDA 12: (host, bytes, "
              "cudaCpuDeviceId, stream)"};
    case Transfer::rect:
      return {fmt::format("cudaMemcpy2DAsync({}, {}, width, height, {}, stream);",
                          up ? "device, device_pitch" : "host, pitch",
                          up ? "host, pitch" : "device, device_pitch", kind)};
    case Transfer::loop:
      return {fmt::format("for (i = 0; i < count; ++i) cudaMemcpyAsync({}[i], {}[i], sizes[i], {}, stream);",
                          to, from, kind)};
    case Transfer::batch:
      return {
          fmt::format("cudaMemcpyBatchAsync({}, {}, sizes, count, &attributes, &first, 1, stream);  // not "
                      "the NULL stream",
                      to, from)};
    default:
      return {fmt::format("cudaMemcpyAsync({}, {}, bytes, {}, stream);", to, from, kind)};
  }
}

std::vector<std::string> opencl_transfer_calls(Strategy strategy, Direction direction) {
  const bool up = direction == Direction::h2d;
  const std::string_view verb = up ? "Write" : "Read";
  const std::string launch = "clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);";
  const std::string share = "clSetKernelArgSVMPointer(kernel, 0, host);";
  if (strategy.allocation == Allocation::svm) {
    return {"clEnqueueSVMUnmap(queue, host, 0, NULL, NULL);", share, launch,
            "clEnqueueSVMMap(queue, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, host, bytes, 0, NULL, NULL);"};
  }
  switch (strategy.transfer) {
    case Transfer::map:
      return {
          fmt::format("{} = clEnqueueMapBuffer(queue, device, CL_TRUE, {}, 0, bytes, 0, NULL, NULL, &error);",
                      up ? "to" : "from", up ? "CL_MAP_WRITE_INVALIDATE_REGION" : "CL_MAP_READ"),
          up ? "memcpy(to, host, bytes);" : "memcpy(host, from, bytes);",
          fmt::format("clEnqueueUnmapMemObject(queue, device, {}, 0, NULL, NULL);", up ? "to" : "from")};
    case Transfer::zero_copy:
      if (strategy.allocation == Allocation::pageable) return {share, launch};
      return {"clEnqueueUnmapMemObject(queue, backing, host, 0, NULL, NULL);  // if it is mapped",
              "clSetKernelArg(kernel, 0, sizeof backing, &backing);", launch,
              "host = clEnqueueMapBuffer(queue, backing, CL_FALSE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes, 0, "
              "NULL, NULL, &error);"};
    case Transfer::rect:
      return {
          fmt::format("clEnqueue{}BufferRect(queue, device, CL_FALSE, origin, origin, region, device_pitch, "
                      "0, pitch, 0, host, "
                      "0, NULL, NULL);",
                      verb)};
    case Transfer::loop:
      return {
          fmt::format("for (i = 0; i < count; ++i) clEnqueue{}Buffer(queue, device, CL_FALSE, offsets[i], "
                      "sizes[i], host[i], 0, "
                      "NULL, NULL);",
                      verb)};
    default:
      if (strategy.allocation == Allocation::registered) {
        return {fmt::format("clEnqueueCopyBuffer(queue, {}, 0, 0, bytes, 0, NULL, NULL);",
                            up ? "backing, device" : "device, backing")};
      }
      return {
          fmt::format("clEnqueue{}Buffer(queue, device, CL_FALSE, 0, bytes, host, 0, NULL, NULL);", verb)};
  }
}

std::vector<std::string> wait_calls(Api api, Wait wait) {
  if (wait == Wait::spin) return {api == Api::cuda ? "cudaStreamSynchronize(stream);" : "clFinish(queue);"};
  if (api == Api::cuda) {
    return {"cudaEventRecord(done, stream);  // created with cudaEventBlockingSync",
            "cudaEventSynchronize(done);"};
  }
  return {"clEnqueueMarkerWithWaitList(queue, 0, NULL, &done);",
          "clSetEventCallback(done, CL_COMPLETE, wake, &waiter);  // then clFlush, and sleep until woken"};
}

}  // namespace copyplan
