#include <cuda.h>

#include <array>
#include <future>

#include "device.hpp"

extern "C" const unsigned char copyplan_cuda_kernels[];

namespace differential {
namespace {

constexpr int legacy = 0;
constexpr int first_blocking = 3;

class Cuda final : public Device {
 public:
  Cuda() {
    must(cuDevicePrimaryCtxRetain(&context_, 0));
    must(cuCtxSetCurrent(context_));
    for (int index = 1; index < 5; ++index)
      must(cuStreamCreate(&streams_.at(index),
                          index < first_blocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT));
    streams_.back() = CU_STREAM_PER_THREAD;
    for (int index = 0; index < buffer_count; ++index) {
      must(cuMemAlloc(&buffers_.at(index), buffer_bytes));
      must(cuMemAllocHost(&pinned_.at(index), buffer_bytes));
      must(cuMemAllocHost(&read_back_.at(index), buffer_bytes));
    }
    CUmodule module = nullptr;
    must(cuModuleLoadData(&module, copyplan_cuda_kernels));
    must(cuModuleGetFunction(&produce_, module, "produce"));
    must(cuModuleGetFunction(&move_rows_, module, "move_rows"));
    // A first launch may load the kernel, which waits for every stream.
    for (int way = 0; way < 2; ++way) fill(legacy, 0, mib, 0, way);
    sample(legacy, 0, kib, 1);
    finish(legacy);
  }

  std::vector<Shape> shapes() const override {
    return {Shape::block, Shape::inferred, Shape::rows, Shape::slices,
            CUDA_VERSION >= 13000 ? Shape::batch : Shape::block};
  }
  int streams() const override { return static_cast<int>(streams_.size()); }
  int holdable() const override { return streams() - 1; }
  bool are_ordered(int one, int other) const override {
    return one == other || (std::min(one, other) == legacy && std::max(one, other) >= first_blocking);
  }

  void fit(Copy& copy) const override {
    if (copy.shape == Shape::batch && copy.stream == legacy) copy.shape = Shape::inferred;
    copy.blocking = copy.blocking && copy.stream == legacy;
  }

  Behaviour behaviour_of(const Copy& copy, int held) const override {
    if (copy.blocking) return {true, true, true};
    if (copy.pinned) return {.reads_in_order = true};
    if (copy.shape != Shape::batch) return {!copy.up || copy.bytes() > 2 * mib, true};
    const bool in_stream_order = copy.variant % 2 == 0;
    return {.waits_for_stream = copy.up && in_stream_order && held == copy.stream,
            .reads_in_order = in_stream_order};
  }

  bool lets_in(const Copy& copy, int stream) const override {
    return stream != copy.stream && std::min(stream, copy.stream) != legacy;
  }

  void enter_thread() override { must(cuCtxSetCurrent(context_)); }
  Byte* pinned_memory(int buffer) override { return static_cast<Byte*>(pinned_.at(buffer)); }

  int copy(const Copy& copy) override {
    CUstream stream = streams_.at(copy.stream);
    const CUdeviceptr device = buffers_.at(copy.buffer) + copy.offset;
    const auto host = reinterpret_cast<CUdeviceptr>(copy.host);
    const CUdeviceptr to = copy.up ? device : host;
    const CUdeviceptr from = copy.up ? host : device;
    switch (copy.shape) {
      case Shape::inferred:
        return copy.blocking ? cuMemcpy(to, from, copy.width) : cuMemcpyAsync(to, from, copy.width, stream);
      case Shape::rows: {
        const auto rows = box<CUDA_MEMCPY2D>(copy, device);
        return copy.blocking ? cuMemcpy2DUnaligned(&rows) : cuMemcpy2DAsync(&rows, stream);
      }
      case Shape::slices: {
        auto slices = box<CUDA_MEMCPY3D>(copy, device);
        slices.Height = slices.srcHeight = slices.dstHeight = copy.rows / 2;
        slices.Depth = 2;
        return copy.blocking ? cuMemcpy3D(&slices) : cuMemcpy3DAsync(&slices, stream);
      }
#if CUDA_VERSION >= 13000
      case Shape::batch: {
        const std::size_t first = copy.width / 3;
        std::array targets{to + first, to};
        std::array sources{from + first, from};
        std::array sizes{copy.width - first, first};
        CUmemcpyAttributes attributes{copy.variant % 2 == 0 ? CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
                                                            : CU_MEMCPY_SRC_ACCESS_ORDER_ANY};
        std::size_t start = 0;
        return cuMemcpyBatchAsync(targets.data(), sources.data(), sizes.data(), 2, &attributes, &start, 1,
                                  stream);
      }
#endif
      default:
        if (copy.blocking)
          return copy.up ? cuMemcpyHtoD(device, copy.host, copy.width)
                         : cuMemcpyDtoH(copy.host, device, copy.width);
        return copy.up ? cuMemcpyHtoDAsync(device, copy.host, copy.width, stream)
                       : cuMemcpyDtoHAsync(copy.host, device, copy.width, stream);
    }
  }

  void fill(int stream, int buffer, std::size_t size, Byte value, int way) override {
    if (way % 2 == 0) return must(cuMemsetD8Async(buffers_.at(buffer), value, size, streams_.at(stream)));
    launch(produce_, stream, buffers_.at(buffer), size, unsigned{value});
  }

  void sample(int stream, int buffer, std::size_t pitch, std::size_t count) override {
    launch(move_rows_, stream, buffers_.back(), std::size_t{1}, buffers_.at(buffer), pitch, std::size_t{1},
           count);
  }

  void call_back(int stream, std::function<void()> function) override {
    using Function = std::function<void()>;
    const auto run = [](void* owned) { (*std::unique_ptr<Function>{static_cast<Function*>(owned)})(); };
    must(cuLaunchHostFunc(streams_.at(stream), run, new Function{std::move(function)}));
  }

  std::function<void()> hold(int stream) override {
    const auto released = std::make_shared<std::promise<void>>();
    call_back(stream, [end = released->get_future().share()] { end.wait(); });
    return [released] { released->set_value(); };
  }

  void order(int earlier, int later) override {
    CUevent event = nullptr;
    must(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    must(cuEventRecord(event, streams_.at(earlier)));
    must(cuStreamWaitEvent(streams_.at(later), event, 0));
    must(cuEventDestroy(event));
  }

  void finish(int stream) override { must(cuStreamSynchronize(streams_.at(stream))); }

  std::string_view read(int stream, int buffer, std::size_t size) override {
    must(cuMemcpyDtoHAsync(read_back_.at(buffer), buffers_.at(buffer), size, streams_.at(stream)));
    finish(stream);
    return {static_cast<const char*>(read_back_.at(buffer)), size};
  }

  bool capture(int stream, int mode, const std::function<void()>& work, int& status) override {
    if (stream == legacy) return false;
    must(cuStreamBeginCapture(streams_.at(stream), static_cast<CUstreamCaptureMode>(mode % 3)));
    work();
    CUgraph graph = nullptr;
    status = cuStreamEndCapture(streams_.at(stream), &graph);
    if (status != CUDA_SUCCESS) return true;
    CUgraphExec executable = nullptr;
    must(cuGraphInstantiateWithFlags(&executable, graph, 0));
    must(cuGraphLaunch(executable, streams_.at(stream)));
    finish(stream);
    must(cuGraphExecDestroy(executable));
    must(cuGraphDestroy(graph));
    return true;
  }

 private:
  template <class Box>
  static Box box(const Copy& copy, CUdeviceptr device) {
    Box made{};
    made.srcMemoryType = copy.up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    made.dstMemoryType = copy.up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    made.srcHost = made.dstHost = copy.host;
    made.srcDevice = made.dstDevice = device;
    made.srcPitch = copy.up ? copy.host_pitch : copy.device_pitch;
    made.dstPitch = copy.up ? copy.device_pitch : copy.host_pitch;
    made.WidthInBytes = copy.width;
    made.Height = copy.rows;
    return made;
  }

  template <class... Arguments>
  void launch(CUfunction kernel, int stream, Arguments... arguments) {
    std::array<void*, sizeof...(arguments)> places{&arguments...};
    must(cuLaunchKernel(kernel, 256, 1, 1, 256, 1, 1, 0, streams_.at(stream), places.data(), nullptr));
  }

  CUcontext context_ = nullptr;
  std::array<CUstream, 6> streams_{};
  std::array<CUdeviceptr, buffer_count> buffers_{};
  std::array<void*, buffer_count> pinned_{};
  std::array<void*, buffer_count> read_back_{};
  CUfunction produce_ = nullptr;
  CUfunction move_rows_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> open_device() {
  return cuInit(0) == CUDA_SUCCESS ? std::make_unique<Cuda>() : nullptr;
}

}  // namespace differential
