#include "intercept/cuda/decode.hpp"

#include <climits>

#include "intercept/preload/process.hpp"

namespace copyplan::intercept::cuda {
namespace {

// The driver takes this much of a pageable upload without waiting for the stream, and programs rely on that.
constexpr std::size_t buffered_by_driver = 2 * MiB;

// The largest pitch of every device so far. With no extent above it, no product of two overflows.
constexpr std::size_t largest_extent = INT_MAX;

struct Box {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  Triple origin;
  std::size_t pitch;
  std::size_t rows_in_slice;

  End end() const {
    const Word base = type == CU_MEMORYTYPE_HOST ? to_word(host) : device;
    const std::size_t slice = pitch * rows_in_slice;
    return {{base + origin[0] + origin[1] * pitch + origin[2] * slice, pitch, slice}, type};
  }

  bool holds(Extent extent) const {
    const bool is_flat = extent.slices == 1 && origin[2] == 0 && rows_in_slice == 0;
    return (type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED) &&
           std::max({pitch, rows_in_slice, origin[0], origin[1], origin[2], extent.width, extent.rows}) <=
               largest_extent &&
           origin[0] + extent.width <= pitch && (is_flat || origin[1] + extent.rows <= rows_in_slice);
  }
};

CopyArgs between(const Box& to, const Box& from, Extent extent) {
  const bool image = to.type == CU_MEMORYTYPE_ARRAY || from.type == CU_MEMORYTYPE_ARRAY;
  return {to.end(), from.end(), extent, image ? Shape::image : Shape::rows,
          to.holds(extent) && from.holds(extent)};
}

bool is_on_host(HostMemory memory) { return memory == HostMemory::pageable || memory == HostMemory::pinned; }

// A call that states device memory takes pinned memory too.
HostMemory memory_at(const End& end) {
  return end.stated == CU_MEMORYTYPE_ARRAY ? HostMemory::unknown : look_up(end.place.start).memory;
}

Returns returns_of(const Copy& copy, bool asynchronous) {
  const bool is_pageable = copy.memory == HostMemory::pageable;
  if (copy.shape == Shape::batch || copy.operation == Operation::device_copy) return Returns::at_once;
  if (asynchronous && (!is_pageable || shares_page_tables())) return Returns::at_once;
  if (!is_pageable || !copy.is_upload() || copy.bytes() > buffered_by_driver) return Returns::after_copy;
  return asynchronous ? Returns::once_buffered : Returns::after_stream;
}

bool tells_access() {
  constexpr int first_with_access_flags = 11010;
  int version = 0;
  return driver.version(&version) == CUDA_SUCCESS && version >= first_with_access_flags;
}

// Staging would write the first chunks of a copy that the driver refuses whole. Reserved addresses may hold
// many mappings, as PyTorch's expandable segments do, and holes between them.
bool is_mapped_throughout(Word first, std::size_t span) {
  const auto access_at = [](Word address) {
    unsigned flags = 0;
    CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_ACCESS_FLAGS;
    void* answer = &flags;
    driver.pointer_attributes(1U, &asked, &answer, address);
    return flags;
  };
  for (Word at = first; at - first < span;) {
    CUdeviceptr start = 0;
    std::size_t size = 0;
    if (driver.address_range(&start, &size, at) != CUDA_SUCCESS || at - start >= size) return false;
    if (at != first && (!tells_access() || access_at(at) != access_at(first))) return false;
    at = start + size;
  }
  return true;
}

std::optional<Reason> bypass_reason_of_piece(Word host, std::size_t host_span, Word device,
                                             std::size_t span) {
  if (host_span == 0 || span == 0) return Reason::unknown_form;
  for (const Word end : {host, host + host_span - 1}) {
    const HostMemory memory = look_up(end).memory;
    if (memory != HostMemory::pageable)
      return memory == HostMemory::pinned ? Reason::pinned : Reason::managed_or_device;
  }
  const Pointer pointer = look_up(device, true);
  if (pointer.memory != HostMemory::unknown) return Reason::unknown_form;
  CUcontext context = nullptr;
  CUdevice ordinal = 0;
  driver.current_context(&context);
  driver.current_device(&ordinal);
  if ((pointer.context && pointer.context != context) || pointer.device != ordinal)
    return Reason::other_context;
  return span <= pointer.bytes_on && is_mapped_throughout(device, span) ? std::nullopt
                                                                        : std::optional{Reason::invalid};
}

// All the usual questions would take a third of a short upload's time in a burst. It is sent as one DMA,
// which the driver refuses whenever it would refuse the program's call, and that is then made. So it is
// enough that the size fits. A source that cannot be read faults here, on the thread on which the driver
// would fault.
bool needs_no_more_questions(const Copy& copy) {
  if (copy.returns != Returns::once_buffered || copy.bytes() >= least_to_reroute || copy.host.start == 0 ||
      helpers_in_burst(copy.bytes(), copy.gap) == 0 ||
      copy.bytes() > look_up(copy.device.start, true).bytes_on)
    return false;
  for (const Word end : {copy.host.start, copy.host.start + copy.bytes() - 1})
    static_cast<void>(*from_word<const volatile char*>(end));
  return true;
}

// For a copy between pageable memory and a device.
std::optional<Reason> bypass_reason_of_pageable(const Copy& copy) {
  const CaptureMode relaxed;
  CUcontext context = nullptr;
  CUcontext owner = nullptr;
  if (driver.current_context(&context) != CUDA_SUCCESS || !context) return Reason::other_context;
  if (is_captured(copy.stream)) return Reason::under_capture;
  if (driver.stream_context(static_cast<CUstream>(copy.stream), &owner) != CUDA_SUCCESS)
    return Reason::invalid;
  if (owner != context) return Reason::other_context;
  if (copy.shape == Shape::batch && to_word(copy.stream) == legacy_stream) return Reason::invalid;
  // Staging a download would have to wait for it.
  if (!copy.blocks() && !copy.is_upload()) return Reason::non_blocking;
  if (needs_no_more_questions(copy)) return {};
  const auto& [hosts, devices, sizes, count] = copy.pieces;
  for (std::size_t piece = 0; piece < count; ++piece) {
    if (const auto reason = bypass_reason_of_piece(hosts[piece], sizes[piece], devices[piece], sizes[piece]))
      return reason;
  }
  const auto reason = count > 0 ? std::nullopt
                                : bypass_reason_of_piece(copy.host.start, copy.host.span(copy.extent),
                                                         copy.device.start, copy.device.span(copy.extent));
  return reason ? reason : bypass_reason_of_host(copy);
}

std::optional<Reason> bypass_reason(const Copy& copy, const CopyArgs& args, HostMemory to, HostMemory from) {
  if (is_too_small(copy.bytes(), std::max<std::size_t>(copy.pieces.count, 1)) &&
      helpers_in_burst(copy.bytes(), copy.gap) == 0)
    return Reason::too_small;
  if (!args.is_known_form) return Reason::unknown_form;
  if (to == HostMemory::pinned || from == HostMemory::pinned) return Reason::pinned;
  if (to == HostMemory::pageable && from == HostMemory::pageable) return Reason::unknown_form;
  if (copy.memory != HostMemory::pageable || to == HostMemory::managed || from == HostMemory::managed)
    return Reason::managed_or_device;
  const bool up = copy.is_upload();
  if ((up ? args.from : args.to).stated == CU_MEMORYTYPE_DEVICE ||
      (up ? args.to : args.from).stated == CU_MEMORYTYPE_HOST)
    return Reason::invalid;
  return bypass_reason_of_pageable(copy);
}

}  // namespace

CopyArgs args_of(const CUDA_MEMCPY2D& copy) {
  return between(
      {copy.dstMemoryType, copy.dstHost, copy.dstDevice, {copy.dstXInBytes, copy.dstY}, copy.dstPitch},
      {copy.srcMemoryType, copy.srcHost, copy.srcDevice, {copy.srcXInBytes, copy.srcY}, copy.srcPitch},
      {copy.WidthInBytes, copy.Height});
}

CopyArgs args_of(const CUDA_MEMCPY3D& copy) {
  const Triple to{copy.dstXInBytes, copy.dstY, copy.dstZ};
  const Triple from{copy.srcXInBytes, copy.srcY, copy.srcZ};
  CopyArgs args =
      between({copy.dstMemoryType, copy.dstHost, copy.dstDevice, to, copy.dstPitch, copy.dstHeight},
              {copy.srcMemoryType, copy.srcHost, copy.srcDevice, from, copy.srcPitch, copy.srcHeight},
              {copy.WidthInBytes, copy.Height, copy.Depth});
  if (copy.srcLOD != 0 || copy.dstLOD != 0 || copy.reserved0 || copy.reserved1) args.is_known_form = false;
  return args;
}

#if CUDA_VERSION >= 12080
// Only attributes that are well formed, and ask for nothing but an order of access, are a known form.
CopyArgs args_of(Pieces pieces, const CUmemcpyAttributes* attributes, const std::size_t* starts,
                 std::size_t groups) {
  bool known = attributes && starts && groups > 0 && groups <= pieces.count && starts[0] == 0;
  for (std::size_t group = 0; known && group < groups; ++group) {
    const CUmemcpyAttributes& asked = attributes[group];
    const bool ordered = asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM ||
                         asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL ||
                         asked.srcAccessOrder == CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    const bool hinted = asked.srcLocHint.type != CU_MEM_LOCATION_TYPE_INVALID ||
                        asked.dstLocHint.type != CU_MEM_LOCATION_TYPE_INVALID;
    known = ordered && !hinted && asked.flags == 0 &&
            starts[group] < (group + 1 < groups ? starts[group + 1] : pieces.count);
  }
  CopyArgs args{{{pieces.devices[0]}}, {{pieces.hosts[0]}}, {}, Shape::batch, known, pieces};
  for (const std::size_t size : std::span{pieces.sizes, pieces.count}) args.extent.width += size;
  return args;
}

CopyArgs args_of(std::span<const CUDA_MEMCPY3D_BATCH_OP> boxes) {
  const auto is_array = [](const CUmemcpy3DOperand& side) {
    return side.type == CU_MEMCPY_OPERAND_TYPE_ARRAY;
  };
  const auto end = [&](const CUmemcpy3DOperand& side) {
    return is_array(side) ? End{{}, CU_MEMORYTYPE_ARRAY} : End{{side.op.ptr.ptr}};
  };
  CopyArgs args{end(boxes[0].dst), end(boxes[0].src), {}, Shape::batch, false, {.count = boxes.size()}};
  for (const CUDA_MEMCPY3D_BATCH_OP& box : boxes) {
    const CUmemcpy3DOperand& side = is_array(box.dst) ? box.dst : box.src;
    args.extent.width += box.extent.width * box.extent.height * box.extent.depth *
                         (is_array(side) ? element_bytes(side.op.array.array) : 1);
  }
  return args;
}
#endif

// Managed memory is the device's side of a copy, unless the other side is.
Copy decode(const CopyArgs& args, void* stream, bool asynchronous, Seconds gap) {
  const HostMemory to = memory_at(args.to);
  const HostMemory from = memory_at(args.from);
  const bool up = is_on_host(from) || (from == HostMemory::managed && to == HostMemory::unknown);
  Copy copy{.operation = to == from ? Operation::device_copy
                         : up       ? Operation::upload
                                    : Operation::download,
            .memory = up ? from : to,
            .shape = args.shape,
            .extent = args.extent,
            .host = (up ? args.from : args.to).place,
            .device = (up ? args.to : args.from).place,
            .pieces = args.pieces,
            .stream = stream,
            .within_host = is_on_host(to) && is_on_host(from)};
  if (!up) std::swap(copy.pieces.hosts, copy.pieces.devices);
  if (copy.is_upload()) copy.gap = gap;
  copy.is_asynchronous = asynchronous;
  copy.returns = returns_of(copy, asynchronous);
  copy.drains = copy.returns == Returns::after_copy && (!up || copy.memory != HostMemory::pageable);
  copy.bypass = bypass_reason(copy, args, to, from);
  // Reading managed memory would move it.
  if (!is_on_host(copy.memory) || copy.shape == Shape::batch) copy.host = {};
  return copy;
}

}  // namespace copyplan::intercept::cuda
