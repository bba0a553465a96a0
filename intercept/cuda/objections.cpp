#include "intercept/cuda/objections.hpp"

#include <array>

#include "base/units.hpp"
#include "intercept/reroute/host_memory.hpp"
#include "transfer/cuda/driver.hpp"

namespace copyplan::intercept::cuda {
namespace {

using copyplan::cuda::driver;

struct Pointer {
  unsigned type = 0;
  unsigned managed = 0;
  CUcontext context = nullptr;  // Null for pools and mappings, which belong to the device.
  int ordinal = -1;
  CUdeviceptr start = 0;  // Of the allocation, or of the reserved addresses that it is mapped into.
  std::size_t size = 0;
};

Pointer look_up(CUdeviceptr address) {
  Pointer found;
  std::array asked{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE};
  std::array<void*, 6> answers{&found.type,    &found.managed, &found.context,
                               &found.ordinal, &found.start,   &found.size};
  copyplan::cuda::check(driver().cuPointerGetAttributes(asked.size(), asked.data(), answers.data(), address),
                        "look up a pointer");
  return found;
}

unsigned access_at(CUdeviceptr address) {
  unsigned flags = 0;
  CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
  void* answer = &flags;
  driver().cuPointerGetAttributes(1, &asked, &answer, address);
  return flags;
}

// Staging would write the first chunks of a copy that the driver refuses whole. Reserved addresses may hold
// many mappings, as PyTorch's expandable segments do, and holes between them.
bool is_mapped_throughout(CUdeviceptr first, Bytes extent) {
  for (CUdeviceptr at = first; at - first < extent;) {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    if (driver().cuMemGetAddressRange(&start, &size, at) != CUDA_SUCCESS || at - start >= size) return false;
    if (at != first && access_at(at) != access_at(first)) return false;
    at = start + size;
  }
  return true;
}

std::optional<Reason> device_objection(CUdeviceptr address, Bytes extent, CUcontext context,
                                       CUdevice device) {
  const Pointer pointer = look_up(address);
  if (pointer.managed != 0) return Reason::managed_or_device;
  if (pointer.type != CU_MEMORYTYPE_DEVICE) return Reason::unknown_form;
  if ((pointer.context && pointer.context != context) || pointer.ordinal != device)
    return Reason::other_context;
  const Bytes offset = address - pointer.start;
  const bool fits = offset < pointer.size && extent <= pointer.size - offset;
  return fits && is_mapped_throughout(address, extent) ? std::nullopt : std::optional{Reason::invalid};
}

std::optional<Reason> host_objection(CUdeviceptr address, Bytes extent, bool written) {
  for (const CUdeviceptr end : {address, address + extent - 1}) {
    const unsigned type = look_up(end).type;
    if (type != 0) return type == CU_MEMORYTYPE_HOST ? Reason::pinned : Reason::managed_or_device;
  }
  return is_usable({reinterpret_cast<std::byte*>(address), extent}, written) ? std::nullopt
                                                                             : std::optional{Reason::invalid};
}

// Such a device can copy ordinary memory in the stream's own time.
bool shares_page_tables(CUdevice device) {
  int shares = 0;
  driver().cuDeviceGetAttribute(&shares, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES,
                                device);
  return shares != 0;
}

// Staging begins with a wait for the stream.
bool driver_waits_too(const Call& call, CUdevice device) {
  return waits_for_stream(call) && (call.form != Form::asynchronous || !shares_page_tables(device));
}

// An empty stream of the blocking kind still waits for the legacy one. Asking about that could ruin a
// capture.
bool may_wait_for_legacy(CUstream stream) {
  unsigned flags = 0;
  if (stream == CU_STREAM_LEGACY) return false;
  return driver().cuStreamGetFlags(stream, &flags) != CUDA_SUCCESS || (flags & CU_STREAM_NON_BLOCKING) == 0;
}

std::optional<Reason> stream_objection(const Call& call, CUcontext context, CUdevice device) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult asked = driver().cuStreamIsCapturing(call.stream, &capture);
  if (asked == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT || capture != CU_STREAM_CAPTURE_STATUS_NONE)
    return Reason::under_capture;
  CUcontext owner = nullptr;
  if (asked != CUDA_SUCCESS || driver().cuStreamGetCtx(call.stream, &owner) != CUDA_SUCCESS)
    return Reason::invalid;
  if (owner != context) return Reason::other_context;
  if (driver_waits_too(call, device)) return {};
  if (call.bytes <= buffered_by_driver && may_wait_for_legacy(call.stream)) return Reason::busy_stream;
  return driver().cuStreamQuery(call.stream) == CUDA_SUCCESS ? std::nullopt
                                                             : std::optional{Reason::busy_stream};
}

}  // namespace

std::optional<Reason> objection_to(const Call& call, CUcontext context, CUdevice device) {
  if (const auto reason = stream_objection(call, context, device)) return reason;
  for (std::size_t piece = 0; piece < call.pieces; ++piece) {
    const Bytes width = call.widths[piece];
    if (width == 0) return Reason::unknown_form;
    const Bytes more_rows = call.rows - 1;
    if (const auto reason =
            device_objection(call.devices[piece], more_rows * call.device_pitch + width, context, device))
      return reason;
    if (const auto reason =
            host_objection(call.hosts[piece], more_rows * call.host_pitch + width, !call.upload))
      return reason;
  }
  return {};
}

}  // namespace copyplan::intercept::cuda
