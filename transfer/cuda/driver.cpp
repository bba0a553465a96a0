#include "transfer/cuda/driver.hpp"

#include <fmt/core.h>

#include "base/error.hpp"
#include "transfer/driver_not_ready.hpp"

namespace copyplan::cuda {
namespace {

std::string explain(const Driver& api, CUresult result) {
  const char* name = nullptr;
  const char* text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return fmt::format("{} ({})", text ? text : "unknown error", name ? name : std::to_string(result));
}

const Driver* load_driver() {
  Driver api;
  if (const CUresult result = api.cuInit(0); result != CUDA_SUCCESS) {
    const std::string message = "CUDA cannot start: " + explain(api, result);
    if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY)
      throw Exception{Failure::no_such_device, message};
    throw DriverNotReady{message};
  }
  return new Driver{std::move(api)};  // Never destroyed, so that it serves other static destructors.
}

}  // namespace

const Driver& driver() {
  static const Driver* const loaded = load_driver();
  return *loaded;
}

void fail(CUresult result, const char* doing) {
  const bool callers_fault = result == CUDA_ERROR_INVALID_VALUE || result == CUDA_ERROR_INVALID_HANDLE;
  throw Exception{callers_fault ? Failure::bad_input : Failure::failed,
                  fmt::format("cannot {}: {}", doing, explain(driver(), result))};
}

CUdevice device_at(int ordinal) {
  CUdevice device = 0;
  if (driver().cuDeviceGet(&device, ordinal) != CUDA_SUCCESS) {
    throw Exception{Failure::no_such_device, fmt::format("this process sees no CUDA device {}", ordinal)};
  }
  return device;
}

int attribute(CUdevice device, CUdevice_attribute which) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device), "read a device attribute");
  return value;
}

}  // namespace copyplan::cuda
