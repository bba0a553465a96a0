#include <sys/wait.h>
#include <unistd.h>

#include <latch>
#include <thread>

#include "cuda_program.hpp"

namespace copyplan::test {
namespace {

void there_and_back(const std::string& label) {
  const CUdeviceptr device = allocate(large);
  Block host = pattern(large);
  step(label, "up", [&] { return DRIVER(cuMemcpyHtoD)(device, host.data(), large); });
  host = pattern(large);
  step(label, "down", [&] { return DRIVER(cuMemcpyDtoH)(host.data(), device, large); });
  show(label, host);
}

CUcontext use_primary(CUdevice device) {
  CUcontext context = nullptr;
  must(DRIVER(cuDevicePrimaryCtxRetain)(&context, device));
  must(DRIVER(cuCtxSetCurrent)(context));
  return context;
}

// More of them than the pin budget has rings for, so each must give its own back.
void short_lived_contexts() {
  const CUdeviceptr foreign = allocate(large);
  for (int round = 0; round < 3; ++round) {
    CUcontext context = nullptr;
    must(call(dlsym(libcuda(), "cuCtxCreate_v2"), &context, 0U, CUdevice{0}));
    there_and_back("a context of its own");
    const Block host = pattern(large);
    step("another's memory", "other_context",
         [&] { return DRIVER(cuMemcpyHtoD)(foreign, host.data(), large); });
    must(DRIVER(cuStreamSynchronize)(nullptr));
    must(DRIVER(cuCtxDestroy)(context));
  }
}

void many_threads(CUcontext context) {
  constexpr int count = 4;
  std::latch ready{count};
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([context, &ready, sent = pattern(large)] {
      must(DRIVER(cuCtxSetCurrent)(context));
      const CUdeviceptr device = allocate(large);
      CUstream stream = make_stream();
      ready.arrive_and_wait();
      for (int round = 0; round < 4; ++round) {
        Block back(large);
        must(DRIVER(cuMemcpyHtoDAsync)(device, sent.data(), large, stream));
        must(DRIVER(cuMemcpyDtoHAsync)(back.data(), device, large, stream));
        must(back == sent ? 0 : -1);
      }
    });
  }
}

void forked_child() {
  const CUdeviceptr device = allocate(large);
  const Block host = pattern(large);
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) _exit(DRIVER(cuMemcpyHtoD)(device, host.data(), large));
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("the child ends with %d\n", status);
}

}  // namespace

void copy_in_many_contexts() {
  std::atexit([] {
    there_and_back("at exit");
    if (surprises > 0) _exit(1);
  });
  there_and_back("at first");
  short_lived_contexts();
  // CUDA 10.2 has only the first version of the call.
  must(DRIVER(cuDevicePrimaryCtxReset) ? DRIVER(cuDevicePrimaryCtxReset)(0)
                                       : call(dlsym(libcuda(), "cuDevicePrimaryCtxReset"), 0));
  int devices = 0;
  must(DRIVER(cuDeviceGetCount)(&devices));
  for (int device = std::min(devices, 2) - 1; device >= 0; --device) {
    use_primary(device);
    there_and_back("after a reset");
  }
  many_threads(use_primary(0));
  forked_child();
  getppid();
}

void copy_first_in_many_threads() { many_threads(use_primary(0)); }

// For the mover to decide on. On the simulated driver, the plain call is made slow.
void copy_repeatedly() {
  if (void* const set_rates = dlsym(libcuda(), "simulated_cuda_set_rates"))
    reinterpret_cast<void (*)(double, double)>(set_rates)(2e8, 0);
  constexpr std::size_t size = 11'000'000;
  const CUdeviceptr device = allocate(size);
  Block host = pattern(size);
  for (int round = 0; round < 12; ++round) must(DRIVER(cuMemcpyHtoD)(device, host.data(), size));
  must(DRIVER(cuMemcpyDtoH)(host.data(), device + 1, 4));
  show("repeated", host);
  show_device("repeated", device, size);
}

}  // namespace copyplan::test
