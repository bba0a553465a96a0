#include "intercept/cuda/driver.hpp"

#include "intercept/preload/hook.hpp"
#include "transfer/cuda/context_marker.hpp"

namespace copyplan::intercept::cuda {
namespace {

// The functions that older drivers lack, and those that take their place.
// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
constinit struct {
  DRIVER_FUNCTION(uuid, cuDeviceGetUuid_v2);
  LazyFunction<CUresult(CUuuid*, CUdevice), CUDA_ERROR_NOT_FOUND> first_uuid{driver_library,
                                                                             "cuDeviceGetUuid"};
  DRIVER_FUNCTION(context_id, cuCtxGetId);
  DRIVER_FUNCTION(cuCtxGetCurrent, cuCtxGetCurrent);
  DRIVER_FUNCTION(cuMemAlloc, cuMemAlloc_v2);
  DRIVER_FUNCTION(cuMemHostAlloc, cuMemHostAlloc);
  DRIVER_FUNCTION(cuPointerGetAttributes, cuPointerGetAttributes);
  DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode);
} versioned;
// NOLINTEND(readability-identifier-naming)

// Looking for a missing function again would walk all loaded objects in each call.
constinit std::atomic<bool> lacks_context_ids{};

}  // namespace

constinit DriverFunctions driver;

Pointer look_up(Word address, bool in_full) {
  Pointer found;
  unsigned type = 0;
  unsigned managed = 0;
  Word start = 0;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 6> answers{&type, &managed, &found.context, &found.device, &start, &found.size};
  if (driver.pointer_attributes(in_full ? 6U : 2U, asked.data(), answers.data(), address) != CUDA_SUCCESS)
    return {};
  found.memory = managed != 0                 ? HostMemory::managed
                 : type == 0                  ? HostMemory::pageable
                 : type == CU_MEMORYTYPE_HOST ? HostMemory::pinned
                                              : HostMemory::unknown;
  found.bytes_on = address - start < found.size ? found.size - (address - start) : 0;
  return found;
}

unsigned long long current_context_id() {
  if (!lacks_context_ids.load(std::memory_order_relaxed)) {
    unsigned long long id = 0;
    const CUresult result = versioned.context_id(nullptr, &id);
    if (result != CUDA_ERROR_NOT_FOUND) return result == CUDA_SUCCESS ? id + 1 : 0;
    lacks_context_ids = true;
  }
  copyplan::cuda::ContextMarker marker;
  return find_lasting_marker(versioned, marker) == CUDA_SUCCESS ? marker.id + 1 : 0;
}

CUuuid uuid_of(CUdevice device) {
  CUuuid uuid{};
  if (versioned.uuid(&uuid, device) == CUDA_ERROR_NOT_FOUND) versioned.first_uuid(&uuid, device);
  return uuid;
}

// Asking a captured stream for its flags would ruin the capture. Its work does not run, so it needs no group.
Word group_of(Word stream) {
  CUcontext context = nullptr;
  unsigned flags = 0;
  if (stream == legacy_stream || stream == per_thread_stream) {
    driver.current_context(&context);
  } else if (!is_captured(from_word<void*>(stream)) &&
             driver.stream_flags(from_word<CUstream>(stream), &flags) == CUDA_SUCCESS &&
             (flags & CU_STREAM_NON_BLOCKING) == 0) {
    driver.stream_context(from_word<CUstream>(stream), &context);
  }
  return to_word(context);
}

bool is_captured(void* stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver.is_capturing(static_cast<CUstream>(stream), &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool shares_page_tables() {
  CUdevice device = 0;
  int shares = 0;
  if (driver.current_device(&device) == CUDA_SUCCESS)
    driver.device_attribute(&shares, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
                            device);
  return shares != 0;
}

std::size_t element_bytes(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR described{};
  if (driver.array_descriptor(&described, array) != CUDA_SUCCESS) return 1;
  switch (described.Format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
      return described.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
      return std::size_t{2} * described.NumChannels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
      return std::size_t{4} * described.NumChannels;
    default:
      return 1;
  }
}

}  // namespace copyplan::intercept::cuda
