#pragma once

#include "intercept/cuda/hook_table.hpp"
#include "intercept/record/entry.hpp"
#include "intercept/record/lazy_function.hpp"

// The questions that recording puts to CUDA's driver.
namespace copyplan::intercept::cuda {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are CUDA's.
#define DRIVER_FUNCTION(member, symbol) \
  record::LazyFunction<decltype(::symbol), CUDA_ERROR_NOT_FOUND> member { driver_library, #symbol }

struct Questions {
  DRIVER_FUNCTION(current_device, cuCtxGetDevice);
  DRIVER_FUNCTION(context_id, cuCtxGetId);
  DRIVER_FUNCTION(device_name, cuDeviceGetName);
  DRIVER_FUNCTION(device_uuid, cuDeviceGetUuid_v2);
  DRIVER_FUNCTION(device_attribute, cuDeviceGetAttribute);
  DRIVER_FUNCTION(pointer_attributes, cuPointerGetAttributes);
  DRIVER_FUNCTION(array_descriptor, cuArray3DGetDescriptor_v2);
  DRIVER_FUNCTION(is_capturing, cuStreamIsCapturing);
  DRIVER_FUNCTION(exchange_capture_mode, cuThreadExchangeStreamCaptureMode);
  DRIVER_FUNCTION(stream_flags, cuStreamGetFlags);
  DRIVER_FUNCTION(query_stream, cuStreamQuery);
  DRIVER_FUNCTION(wait_for_stream, cuStreamSynchronize);
  DRIVER_FUNCTION(create_event, cuEventCreate);
  DRIVER_FUNCTION(record_event, cuEventRecord);
  DRIVER_FUNCTION(elapsed_time, cuEventElapsedTime);  // The first version, which every driver has.
};
#undef DRIVER_FUNCTION
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

// NOLINTNEXTLINE(bugprone-dynamic-static-initializers): it is constinit.
[[gnu::visibility("hidden")]] extern constinit Questions ask;

struct alignas(2) KnownDevice {
  std::uint8_t row = 0;
  bool shares_page_tables = false;  // So it copies ordinary memory in the stream's own time.
};

// That of the current context.
KnownDevice current_device();

struct Allocation {
  record::HostMemory memory = record::HostMemory::unknown;  // Unknown for a device's.
  std::size_t bytes_on = 0;  // From the address to the allocation's end; 0 if there is none.
};

record::HostMemory memory_at(CUdeviceptr address);
Allocation allocation_at(CUdeviceptr address);

// Exact for the formats with one size for each channel, and 1 for the rest.
std::size_t element_bytes(CUarray array);

// In any other mode, a question about a stream or an event would ruin another thread's capture.
class RelaxedCapture {
 public:
  RelaxedCapture() { ask.exchange_capture_mode(&other_mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { ask.exchange_capture_mode(&other_mode_); }

 private:
  CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace copyplan::intercept::cuda
