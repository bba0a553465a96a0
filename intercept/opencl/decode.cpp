#include "intercept/opencl/copies.hpp"

#include <bit>

#include "intercept/opencl/driver_memory.hpp"
#include "intercept/preload/process.hpp"

namespace copyplan::intercept::opencl {
namespace {

constexpr Word beyond_all_memory = Word{1} << 62;

template <class Value>
Value memory_info(cl_mem memory, cl_mem_info name) {
  return info<Value>(driver.memory_info, memory, name);
}

bool has_valid_pitches(const Place& place, Extent extent) {
  return place.start < beyond_all_memory && place.span(extent) != 0 &&
         (place.row_pitch == 0 ||
          (place.row_pitch >= extent.width && place.slice_pitch % place.row_pitch == 0 &&
           place.slice_pitch >= place.row_pitch * extent.rows));
}

std::optional<Reason> bypass_reason_of_flags(cl_mem memory, bool upload) {
  const cl_mem_flags harmless = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY |
                                CL_MEM_COPY_HOST_PTR |
                                (upload ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY);
  for (; memory; memory = memory_info<cl_mem>(memory, CL_MEM_ASSOCIATED_MEMOBJECT)) {
    const cl_mem_flags flags = memory_info<cl_mem_flags>(memory, CL_MEM_FLAGS) & ~harmless;
    if (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY))
      return Reason::invalid;
    if (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)) return Reason::pinned;
    if (flags) return Reason::unknown_form;
  }
  return {};
}

std::optional<Reason> bypass_reason_of_buffer(const Copy& copy, cl_mem buffer) {
  const bool fits =
      memory_info<cl_mem_object_type>(buffer, CL_MEM_TYPE) == CL_MEM_OBJECT_BUFFER &&
      has_valid_pitches(copy.device, copy.extent) &&
      copy.device.start + copy.device.span(copy.extent) <= memory_info<std::size_t>(buffer, CL_MEM_SIZE);
  return fits ? std::nullopt : std::optional{Reason::invalid};
}

std::optional<Reason> bypass_reason_of_image(const Copy& copy, cl_mem image) {
  const auto size = [&](cl_image_info name) { return info<std::size_t>(driver.image_info, image, name); };
  const auto type = memory_info<cl_mem_object_type>(image, CL_MEM_TYPE);
  const bool flat = type == CL_MEM_OBJECT_IMAGE2D;
  if (!flat && type != CL_MEM_OBJECT_IMAGE3D && type != CL_MEM_OBJECT_IMAGE2D_ARRAY)
    return Reason::unknown_form;
  // A vendor's formats may have planes, or pixels that go in pairs. And chunks must end where pixels do.
  if (info<cl_image_format>(driver.image_info, image, CL_IMAGE_FORMAT).image_channel_order > CL_ABGR ||
      !std::has_single_bit(copy.pixel_bytes) || copy.host.row_pitch % copy.pixel_bytes != 0) {
    return Reason::unknown_form;
  }
  const Triple region{copy.extent.width / copy.pixel_bytes, copy.extent.rows, copy.extent.slices};
  const Triple whole{size(CL_IMAGE_WIDTH), size(CL_IMAGE_HEIGHT),
                     flat ? 1 : size(type == CL_MEM_OBJECT_IMAGE3D ? CL_IMAGE_DEPTH : CL_IMAGE_ARRAY_SIZE)};
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (region[axis] > whole[axis] || copy.image_origin[axis] > whole[axis] - region[axis])
      return Reason::invalid;
  }
  return {};
}

// A user event may fail, and a driver may never end a command whose wait list had failed beforehand.
std::optional<Reason> bypass_reason_of_wait_list(const Command& command) {
  if ((command.waits() == 0) != (command.list() == nullptr)) return Reason::invalid;
  for (cl_event event : std::span{command.list(), command.waits()}) {
    const cl_int state = state_of(event);
    if (state < 0) return Reason::invalid;
    if (state != CL_COMPLETE &&
        info<cl_command_type>(driver.event_info, event, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_USER)
      return Reason::busy_stream;
  }
  return {};
}

std::optional<Reason> bypass_reason(const Copy& copy, const Command& command) {
  auto* const memory = static_cast<cl_mem>(copy.object);
  if (is_too_small(copy.bytes())) return Reason::too_small;
  if (copy.memory == HostMemory::pinned) return Reason::pinned;
  // Only an upload that can be queued is over without a wait. Others would hold up a program that could have
  // worked on meanwhile, which costs nothing but speed.
  const bool may_queue = copy.is_upload() && copy.in_order && copy.bytes() <= most_to_queue;
  if (!copy.blocks() && !may_queue && !settings().forced) return Reason::non_blocking;
  auto* const context = info<cl_context>(driver.queue_info, command.queue(), CL_QUEUE_CONTEXT);
  if (!context || memory_info<cl_context>(memory, CL_MEM_CONTEXT) != context ||
      !has_valid_pitches(copy.host, copy.extent))
    return Reason::invalid;
  auto reason = bypass_reason_of_flags(memory, copy.is_upload());
  if (!reason)
    reason = (copy.shape == Shape::image ? bypass_reason_of_image : bypass_reason_of_buffer)(copy, memory);
  if (!reason) reason = bypass_reason_of_host(copy);
  return reason ? reason : bypass_reason_of_wait_list(command);
}

}  // namespace

Place place_of(Word base, const std::size_t* origin, std::size_t row_pitch, std::size_t slice_pitch,
               Extent extent) {
  Place place{base, row_pitch != 0 ? row_pitch : extent.width};
  place.slice_pitch = slice_pitch != 0 ? slice_pitch : place.row_pitch * extent.rows;
  if (!origin) return place;
  // An origin that overflows must not come out as a valid place.
  const double far = static_cast<double>(origin[0]) +
                     static_cast<double>(origin[1]) * static_cast<double>(place.row_pitch) +
                     static_cast<double>(origin[2]) * static_cast<double>(place.slice_pitch);
  place.start += far < static_cast<double>(max_bytes)
                     ? origin[0] + origin[1] * place.row_pitch + origin[2] * place.slice_pitch
                     : beyond_all_memory;
  return place;
}

Copy decode(Copy copy, const Command& command, bool blocking) {
  copy.api = Api::opencl;
  copy.stream = command.queue();
  copy.returns = blocking ? Returns::after_copy : Returns::at_once;
  copy.in_order = !has_property(command.queue(), CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
  // Of an upload, the driver may only have taken the bytes.
  copy.drains = blocking && copy.in_order && copy.operation == Operation::download;
  if (copy.host.start != 0)
    copy.memory = range_overlapping(copy.host.start, copy.host.span(copy.extent)) ? HostMemory::pinned
                                                                                  : HostMemory::pageable;
  if (!copy.bypass) copy.bypass = bypass_reason(copy, command);
  return copy;
}

}  // namespace copyplan::intercept::opencl
