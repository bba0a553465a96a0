#include <cuda.h>
#include <doctest/doctest.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

#include "control.hpp"

#define OK(call) REQUIRE((call) == CUDA_SUCCESS)

namespace simulated_cuda {
namespace {

// Runs before any test can initialise the driver.
const std::vector<CUresult> first_initialisations = [] {
  setenv("COPYPLAN_SIMULATED_DEVICES", "2", 1);
  setenv("COPYPLAN_SIMULATED_INIT_FAILURES", "2", 1);
  return std::vector{cuInit(0), cuInit(0), cuInit(0)};
}();

constexpr std::size_t size = 4096;

// A context in which no work runs until something waits for it.
struct Gpu {
  Gpu() {
    REQUIRE(control.is_simulated());
    control.set_delay(60'000'000);
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&memory, size));
    OK(cuMemAllocHost(reinterpret_cast<void**>(&pinned), size));
  }
  ~Gpu() { cuDevicePrimaryCtxRelease(0); }

  int first_byte(CUstream in) const {
    char byte = -1;
    OK(cuMemcpyDtoHAsync(&byte, memory, 1, in));
    return byte;
  }

  CUresult on_another_thread(CUstreamCaptureMode mode, CUresult (*call)(const Gpu&)) const {
    CUresult result = CUDA_ERROR_UNKNOWN;
    std::thread{[&] {
      cuCtxSetCurrent(context);
      cuThreadExchangeStreamCaptureMode(&mode);
      result = call(*this);
    }}.join();
    return result;
  }

  Control control;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  char* pinned = nullptr;
};

TEST_CASE("the environment sets the devices and how often cuInit fails") {
  CHECK(first_initialisations ==
        std::vector{CUDA_ERROR_SYSTEM_NOT_READY, CUDA_ERROR_SYSTEM_NOT_READY, CUDA_SUCCESS});
  std::array<CUuuid, 2> uuids{};
  for (const CUdevice device : {0, 1}) OK(cuDeviceGetUuid_v2(&uuids[device], device));
  CHECK(std::memcmp(uuids[0].bytes, uuids[1].bytes, sizeof(CUuuid)) != 0);
}

TEST_CASE_FIXTURE(Gpu, "pinned memory is read in the stream, and pageable memory at the call") {
  OK(cuMemcpyHtoDAsync(memory, pinned, 1, stream));
  pinned[0] = 1;
  CHECK(first_byte(stream) == 1);

  char pageable = 2;
  OK(cuMemcpyHtoDAsync(memory, &pageable, 1, stream));
  pageable = 3;
  OK(cuMemcpyDtoHAsync(pinned, memory, 1, stream));
  CHECK(pinned[0] == 1);
  CHECK(cuStreamQuery(stream) == CUDA_ERROR_NOT_READY);
  OK(cuStreamSynchronize(stream));
  CHECK(pinned[0] == 2);
}

TEST_CASE_FIXTURE(Gpu, "a long pageable upload reads its end only when the stream gets there") {
  std::vector<char> host(3 << 20, 1);
  CUdeviceptr large = 0;
  OK(cuMemAlloc(&large, host.size()));
  const auto overwrite = [](void* data) { std::memset(data, 2, 3 << 20); };
  OK(cuLaunchHostFunc(stream, overwrite, host.data()));
  OK(cuMemcpyHtoDAsync(large, host.data(), host.size(), stream));
  OK(cuMemcpyDtoHAsync(host.data(), large, host.size(), stream));
  CHECK(host.front() == 1);
  CHECK(host.back() == 2);
}

TEST_CASE_FIXTURE(Gpu, "only blocking streams and events order work after the legacy stream") {
  const char value = 7;
  OK(cuMemcpyHtoD(memory, &value, 1));
  CHECK(first_byte(stream) == 0);
  CHECK(first_byte(CU_STREAM_PER_THREAD) == 7);

  CUevent event = nullptr;
  OK(cuEventCreate(&event, 0));
  OK(cuMemsetD8(memory, 8, size));
  OK(cuEventRecord(event, nullptr));
  OK(cuStreamWaitEvent(stream, event, 0));
  CHECK(first_byte(stream) == 8);
}

TEST_CASE_FIXTURE(Gpu, "copies and registrations keep to their ranges") {
  std::vector<char> host(2 * size);
  CHECK(cuMemcpyHtoD(memory + 1, host.data(), size) == CUDA_ERROR_INVALID_VALUE);
  OK(cuMemHostRegister(&host[100], 100, 0));
  CHECK(cuMemHostRegister(&host[199], 100, 0) == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  CHECK(cuMemcpyHtoD(memory, &host[100], 101) == CUDA_ERROR_INVALID_VALUE);
  OK(cuMemcpyHtoD(memory, &host[99], 2));
  OK(cuCtxSynchronize());
  OK(cuMemsetD8Async(memory, 5, size, stream));
  OK(cuMemcpyDtoHAsync(&host[100], memory, 100, stream));
  OK(cuMemHostUnregister(&host[100]));
  CHECK(host[199] == 5);

  void* const read_only = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(cuMemHostRegister(read_only, size, 0) == CUDA_ERROR_INVALID_VALUE);
  OK(cuMemHostRegister(read_only, size, CU_MEMHOSTREGISTER_READ_ONLY));
  OK(cuMemHostUnregister(read_only));
  munmap(read_only, size);
}

TEST_CASE_FIXTURE(Gpu, "captured work runs at the launch, and a relaxed thread may wait and free meanwhile") {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  OK(cuMemsetD8Async(memory, 9, size, stream));
  OK(on_another_thread(CU_STREAM_CAPTURE_MODE_RELAXED,
                       [](const Gpu&) { return cuStreamSynchronize(CU_STREAM_PER_THREAD); }));
  OK(on_another_thread(CU_STREAM_CAPTURE_MODE_RELAXED,
                       [](const Gpu& gpu) { return cuMemFreeHost(gpu.pinned); }));
  OK(cuStreamEndCapture(stream, &graph));
  CHECK(first_byte(stream) == 0);
  OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
  OK(cuGraphLaunch(executable, stream));
  CHECK(first_byte(stream) == 9);
  OK(cuGraphExecDestroy(executable));
  OK(cuGraphDestroy(graph));
}

TEST_CASE_FIXTURE(Gpu, "unsafe calls invalidate a capture") {
  OK(cuStreamBeginCapture(CU_STREAM_PER_THREAD, CU_STREAM_CAPTURE_MODE_GLOBAL));
  SUBCASE("a wait on another thread") {
    CHECK(on_another_thread(CU_STREAM_CAPTURE_MODE_GLOBAL, [](const Gpu& gpu) {
            return cuStreamSynchronize(gpu.stream);
          }) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  SUBCASE("freeing pinned memory on another thread") {
    CHECK(on_another_thread(CU_STREAM_CAPTURE_MODE_GLOBAL, [](const Gpu& gpu) {
            return cuMemFreeHost(gpu.pinned);
          }) == CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  }
  SUBCASE("the legacy stream") { CHECK(cuMemsetD8(memory, 1, size) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT); }
  CUgraph graph = nullptr;
  CHECK(cuStreamEndCapture(CU_STREAM_PER_THREAD, &graph) == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_CASE_FIXTURE(Gpu, "a reset context keeps its handle and loses all else") {
  unsigned long long before = 0;
  unsigned long long after = 0;
  OK(cuCtxGetId(context, &before));
  CHECK(control.live("pinned_bytes") == size);
  OK(cuDevicePrimaryCtxReset(0));
  CHECK(msync(pinned, size, MS_ASYNC) != 0);
  CHECK(control.live("pinned_bytes") + control.live("device_bytes") + control.live("streams") == 0);
  CHECK(cuCtxSynchronize() == CUDA_ERROR_CONTEXT_IS_DESTROYED);

  CUcontext again = nullptr;
  OK(cuDevicePrimaryCtxRetain(&again, 0));
  OK(cuCtxGetId(again, &after));
  CHECK(again == context);
  CHECK(after != before);
  OK(cuDevicePrimaryCtxRelease(0));
}

TEST_CASE_FIXTURE(Gpu, "a forked child cannot use the driver") {
  const pid_t child = fork();
  if (child == 0) _exit(cuInit(0) == cuCtxSynchronize() ? cuInit(0) : 0);
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(WEXITSTATUS(status) == CUDA_ERROR_NOT_INITIALIZED);
}

TEST_CASE_FIXTURE(Gpu, "errors are injected, calls counted and copies slowed") {
  control.fail("cuMemcpyHtoD", 2, CUDA_ERROR_UNKNOWN);
  for (const CUresult expected : {CUDA_SUCCESS, CUDA_ERROR_UNKNOWN, CUDA_SUCCESS}) {
    CHECK(cuMemcpyHtoD(memory, pinned, size) == expected);
  }
  CHECK(control.calls("cuMemcpyHtoD") == 3);

  control.set_rates(0, size / 0.01);
  const auto start = std::chrono::steady_clock::now();
  OK(cuMemcpyHtoD(memory, pinned, size));
  CHECK(std::chrono::steady_clock::now() - start >= std::chrono::milliseconds{9});

  control.fail_randomly("*", 0.5, 1, CUDA_ERROR_UNKNOWN);
  int failures = 0;
  for (int i = 0; i < 100; ++i) failures += cuCtxSynchronize() != CUDA_SUCCESS;
  CHECK((failures > 25 && failures < 75));
  control.reset_controls();
}

TEST_CASE("cuGetProcAddress chooses by version and default stream") {
  void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto find = [](const char* name, int version, cuuint64_t flags) {
    void* function = nullptr;
    OK(cuGetProcAddress(name, &function, version, flags, nullptr));
    return function;
  };
  const auto per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  CHECK(find("cuMemcpyHtoD", 12000, 0) == dlsym(library, "cuMemcpyHtoD_v2"));
  CHECK(find("cuMemcpyHtoD", 12000, per_thread) == dlsym(library, "cuMemcpyHtoD_v2_ptds"));
  CHECK(find("cuGetProcAddress", 11030, per_thread) == dlsym(library, "cuGetProcAddress"));
  CHECK(find("cuGetProcAddress", 12000, 0) == dlsym(library, "cuGetProcAddress_v2"));
  CHECK(find("cuMemcpyBatchAsync", 12000, 0) == nullptr);
}

}  // namespace
}  // namespace simulated_cuda
