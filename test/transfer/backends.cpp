#include "test/transfer/backends.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>

#include "base/error.hpp"

namespace copyplan::test {

std::vector<std::shared_ptr<ProbeBackend>> backends_under_test() {
  const char* name = std::getenv("COPYPLAN_TEST_API");
  const Api api = from_name<Api>(name ? name : "opencl").value();
  std::vector<Device> devices;
  try {
    devices = list_devices(api);
    if (devices.empty()) throw Exception{Failure::failed, "the driver lists no device"};
  } catch (const Exception& error) {
    if (api != Api::cuda) throw;
    std::printf("skipped: %s\n", error.what());
    std::exit(77);
  }
  std::vector<std::shared_ptr<ProbeBackend>> backends(devices.size());
  std::transform(devices.begin(), devices.end(), backends.begin(), open_backend);
  return backends;
}

std::unique_ptr<HostBuffer> FaultyBackend::allocate_host(Allocation allocation, Bytes size) {
  if (refuses_pinned_allocation) throw Exception{Failure::failed, "the host refuses to pin"};
  return real_->allocate_host(allocation, size);
}

std::unique_ptr<HostBuffer> FaultyBackend::register_host(std::byte* data, Bytes size) {
  if (refuses_registration) throw Exception{Failure::failed, "the host refuses to register"};
  return real_->register_host(data, size);
}

std::unique_ptr<SharedBuffer> FaultyBackend::share(Strategy strategy, Direction direction, std::byte* data,
                                                   Bytes size) {
  if (refuses_registration && strategy.allocation == Allocation::registered) {
    throw Exception{Failure::failed, "the host refuses to register"};
  }
  return real_->share(strategy, direction, data, size);
}

std::vector<std::byte> noise(Bytes size, std::uint64_t seed) {
  std::mt19937_64 random{seed};
  std::vector<std::byte> bytes(size + 8);
  for (Bytes at = 0; at < size; at += 8) {
    const std::uint64_t word = random();
    std::memcpy(&bytes[at], &word, 8);
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace copyplan::test
