#pragma once

#include <cuda.h>

#include "intercept/copy.hpp"
#include "intercept/preload/symbols.hpp"

// The functions of CUDA's driver that the hooks call themselves.
namespace copyplan::intercept::cuda {

inline constexpr const char* driver_library = "libcuda.so";

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are CUDA's.
#define DRIVER_FUNCTION(member, symbol) \
  LazyFunction<decltype(::symbol), CUDA_ERROR_NOT_FOUND> member { driver_library, #symbol }

struct DriverFunctions {
  DRIVER_FUNCTION(version, cuDriverGetVersion);
  DRIVER_FUNCTION(current_context, cuCtxGetCurrent);
  DRIVER_FUNCTION(current_device, cuCtxGetDevice);
  DRIVER_FUNCTION(device_name, cuDeviceGetName);
  DRIVER_FUNCTION(device_attribute, cuDeviceGetAttribute);
  DRIVER_FUNCTION(pointer_attributes, cuPointerGetAttributes);
  DRIVER_FUNCTION(address_range, cuMemGetAddressRange_v2);
  DRIVER_FUNCTION(array_descriptor, cuArray3DGetDescriptor_v2);
  DRIVER_FUNCTION(is_capturing, cuStreamIsCapturing);
  DRIVER_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  DRIVER_FUNCTION(stream_context, cuStreamGetCtx);
  DRIVER_FUNCTION(stream_flags, cuStreamGetFlags);
  DRIVER_FUNCTION(query_stream, cuStreamQuery);
  DRIVER_FUNCTION(wait_for_stream, cuStreamSynchronize);
  DRIVER_FUNCTION(create_event, cuEventCreate);
  DRIVER_FUNCTION(destroy_event, cuEventDestroy_v2);
  DRIVER_FUNCTION(record_event, cuEventRecord);
  DRIVER_FUNCTION(wait_for_event, cuEventSynchronize);
  DRIVER_FUNCTION(elapsed_time, cuEventElapsedTime);  // The first version, which every driver has.
};
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
[[gnu::visibility("hidden")]] extern constinit DriverFunctions driver;

struct Pointer {
  // Unknown for a device's memory. What kernels reach through HMM is pageable: the driver copies it as
  // slowly.
  HostMemory memory = HostMemory::unknown;
  // The rest is set only on request.
  CUcontext context = nullptr;  // Null for pools and mappings, which belong to the device.
  CUdevice device = -1;
  std::size_t bytes_on = 0;  // To the end of the allocation, or of the addresses that it is mapped into.
  std::size_t size = 0;      // Of all of them.
};

Pointer look_up(Word address, bool in_full = false);

// Unlike its handle, it is never used for a second context. Zero if the thread has none that lives.
unsigned long long current_context_id();
CUuuid uuid_of(CUdevice device);

// The context of a stream that is ordered with the legacy stream, and else zero.
Word group_of(Word stream);
bool is_captured(void* stream);

// Whether the current device copies pageable memory in the stream's own time.
bool shares_page_tables();

// Exact for the formats with one size for each channel, and 1 for the rest.
std::size_t element_bytes(CUarray array);

// Sets the thread's mode for a while. In any but the relaxed one, a question about a stream or an event would
// ruin another thread's capture.
class CaptureMode {
 public:
  explicit CaptureMode(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED) : other_{mode} {
    driver.exchange_capture_mode(&other_);
  }
  CaptureMode(const CaptureMode&) = delete;
  CaptureMode& operator=(const CaptureMode&) = delete;
  ~CaptureMode() { driver.exchange_capture_mode(&other_); }

  CUstreamCaptureMode before() const { return other_; }

 private:
  CUstreamCaptureMode other_;
};

}  // namespace copyplan::intercept::cuda
