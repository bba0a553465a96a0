#include <link.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "cuda_program.hpp"

namespace copyplan::test {
namespace {

bool rerouter_is_loaded() {
  const auto is_it = [](dl_phdr_info* object, std::size_t /*size*/, void* /*data*/) {
    return std::string_view{object->dlpi_name}.ends_with("/libcopyplan-reroute.so") ? 1 : 0;
  };
  return dl_iterate_phdr(is_it, nullptr) != 0;
}

void other_memory(CUdeviceptr device) {
  void* pinned = nullptr;
  CUdeviceptr managed = 0;
  Block host = pattern(large);
  must(DRIVER(cuMemAllocHost)(&pinned, large));
  must(DRIVER(cuMemAllocManaged)(&managed, large, CU_MEM_ATTACH_GLOBAL));
  const CUdeviceptr other = allocate(large);
  step("pinned", "pinned", [&] { return DRIVER(cuMemcpyHtoD)(device, pinned, large); });
  step("managed", "managed_or_device", [&] { return DRIVER(cuMemcpyHtoD)(managed, host.data(), large); });
  step("within the device", "managed_or_device", [&] { return DRIVER(cuMemcpy)(device, other, large); });
  step("nothing", "too_small", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), 0); });
  std::printf("loaded for nothing: %d\n", rerouter_is_loaded());
}

void mistakes(CUdeviceptr device) {
  Block host = pattern(4 * large);
  step("up, past the end", "invalid", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), host.size()); });
  step("down, past the end", "invalid",
       [&] { return DRIVER(cuMemcpyDtoH)(host.data(), device, host.size()); });
  step("from null", "invalid", [&] { return DRIVER(cuMemcpyHtoD)(device, nullptr, large); });
  step("to null", "invalid", [&] { return DRIVER(cuMemcpyDtoH)(nullptr, device, large); });
  step("to no device", "unknown_form", [&] { return DRIVER(cuMemcpyHtoD)(0, host.data(), large); });
  show("after mistakes", host);
  show_device("after mistakes", device, large);
}

void captures(CUdeviceptr device) {
  Block host = pattern(large);
  CUstream captured = make_stream();
  CUstream other = make_stream();
  CUgraph graph = nullptr;
  must(DRIVER(cuStreamBeginCapture)(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
  step("captured", "under_capture",
       [&] { return DRIVER(cuMemcpyHtoDAsync)(device, host.data(), large, captured); });
  // The first that is rerouted, so the ring is set up during the capture.
  step("beside a capture", "up",
       [&] { return DRIVER(cuMemcpyHtoDAsync)(device, host.data(), large, other); });
  std::printf("the capture ends with %d\n", DRIVER(cuStreamEndCapture)(captured, &graph));
  show_device("beside a capture", device, large);
}

// It holds the stream until it is destroyed, or else for so long that a call has plainly waited for it.
class Hold {
 public:
  explicit Hold(CUstream stream) {
    const auto hold = [](void* flag) {
      auto& released = *static_cast<std::atomic<bool>*>(flag);
      for (int wait = 0; wait < 10'000 && !released; ++wait)
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
      released = true;
    };
    must(DRIVER(cuLaunchHostFunc)(stream, hold, &go_));
  }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() {
    std::printf("it waited for the stream: %d\n", go_.exchange(true));
    must(call(dlsym(libcuda(), "cuCtxSynchronize")));
  }

 private:
  std::atomic<bool> go_{false};
};

// A program may let its stream go on only once the upload has returned.
void busy_streams(CUdeviceptr device) {
  CUstream own = make_stream();
  CUstream blocking = make_stream(CU_STREAM_DEFAULT);
  for (const auto& [held, used] :
       {std::pair{own, own}, {nullptr, nullptr}, {nullptr, blocking}, {blocking, nullptr}}) {
    {
      Block host = pattern(1 << 20);
      const Hold hold{held};
      step("busy", "up", [&, stream = used] {
        return DRIVER(cuMemcpyHtoDAsync)(device, host.data(), host.size(), stream);
      });
      host = pattern(host.size());
    }
    show_device("busy", device, large);
  }
}

void batch_behind_legacy_stream([[maybe_unused]] CUdeviceptr device) {
#if CUDA_VERSION >= 13000
  if (!DRIVER(cuMemcpyBatchAsync)) return;
  const Block host = pattern(large);
  CUstream blocking = make_stream(CU_STREAM_DEFAULT);
  const auto upload = [&] {
    CUdeviceptr from = address(host.data());
    std::size_t size = large;
    std::size_t first = 0;
    CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    return DRIVER(cuMemcpyBatchAsync)(&device, &from, &size, 1, &attributes, &first, 1, blocking);
  };
  {
    const Hold hold{nullptr};
    step("a batch behind the legacy stream", "busy_stream", upload);
  }
  step("a batch in an idle stream", "up", upload);
  show_device("batch", device, large);
#endif
}

// The plain call needs no event, so only we are hit, after some chunks have gone.
void our_failure(CUdeviceptr device) {
  void* const fail = dlsym(libcuda(), "simulated_cuda_fail");
  if (!fail) return;
  const Block host = pattern(large);
  reinterpret_cast<void (*)(const char*, int, int)>(fail)("cuEventRecord", 2, CUDA_ERROR_OUT_OF_MEMORY);
  step("our failure", "our_failure", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), large); });
  show_device("our failure", device, large);
}

}  // namespace

void copy_what_must_be_left() {
  const CUdeviceptr device = allocate(large);
  other_memory(device);
  mistakes(device);
  captures(device);
  busy_streams(device);
  batch_behind_legacy_stream(device);
  our_failure(device);
}

// With CUDA_DEVICE_MAX_CONNECTIONS=1, a stream's copies may queue behind those of any other.
void copy_beside_held_stream() {
  constexpr std::size_t size = 3 << 19;
  const CUdeviceptr device = allocate(large);
  void* pinned = nullptr;
  must(DRIVER(cuMemAllocHost)(&pinned, size));
  CUstream held = make_stream();
  for (int round = 0; round < 20; ++round) {
    const Block host = pattern(size);
    CUstream stream = make_stream();
    {
      const Hold hold{held};
      must(DRIVER(cuMemcpyHtoDAsync)(device + size, pinned, size, held));
      step("beside", "up", [&] { return DRIVER(cuMemcpyHtoDAsync)(device, host.data(), size, stream); });
    }
    show_device("beside", device, size);
  }
}

// As PyTorch's expandable segments are laid out: two mappings side by side, then a hole.
void copy_across_mappings() {
  if (!DRIVER(cuMemCreate)) std::exit(77);
  constexpr std::size_t part = std::size_t{2} << 20;
  const CUmemLocation location{CU_MEM_LOCATION_TYPE_DEVICE, {0}};
  const CUmemAllocationProp kind{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
  const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr device = 0;
  must(DRIVER(cuMemAddressReserve)(&device, 4 * part, 0, 0, 0));
  for (const std::size_t index : {0, 1, 3}) {
    CUmemGenericAllocationHandle memory = 0;
    must(DRIVER(cuMemCreate)(&memory, part, &kind, 0));
    must(DRIVER(cuMemMap)(device + index * part, part, 0, memory, 0));
    must(DRIVER(cuMemSetAccess)(device + index * part, part, &access, 1));
  }
  Block host = pattern(4 * part);
  step("two mappings", "up", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), 2 * part); });
  step("two mappings", "down", [&] { return DRIVER(cuMemcpyDtoH)(host.data() + 1, device, 2 * part); });
  show("two mappings", host);

  CUdeviceptr pooled = 0;
  must(DRIVER(cuMemAllocAsync)(&pooled, large, nullptr));
  step("a pool", "up", [&] { return DRIVER(cuMemcpyHtoDAsync)(pooled, host.data(), large, nullptr); });
  show_device("a pool", pooled, large);
  step("a hole", "invalid", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), 4 * part); });
}

}  // namespace copyplan::test
