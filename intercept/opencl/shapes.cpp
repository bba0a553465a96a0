#include "intercept/opencl/shapes.hpp"

#include <bit>

#include "intercept/reroute/host_memory.hpp"
#include "transfer/opencl/loader.hpp"

namespace copyplan::intercept::opencl {
namespace {

using copyplan::opencl::check;
using copyplan::opencl::cl;

template <class Value>
Value info_of(cl_mem memory, cl_uint name, decltype(&clGetMemObjectInfo) ask = cl().clGetMemObjectInfo) {
  Value value{};
  // NOLINTNEXTLINE(bugprone-sizeof-expression): some answers are handles.
  check(ask(memory, name, sizeof value, &value, nullptr), "use the cl_mem");
  return value;
}

// One side of a call, in bytes.
struct Side {
  Side(const Layout& layout, const Call& call)
      : origin{layout.origin},
        region{call.region[0] * call.element_bytes, call.region[1], call.region[2]},
        row_pitch{layout.row_pitch ? layout.row_pitch : region[0]},
        slice_pitch{layout.slice_pitch ? layout.slice_pitch : row_pitch * region[1]} {}

  // The others may be asked only if this holds, since they could overflow.
  bool is_valid() const {
    const auto far = [&](int axis) {
      return static_cast<double>(origin[axis]) + static_cast<double>(region[axis]);
    };
    const double end =
        far(0) + far(1) * static_cast<double>(row_pitch) + far(2) * static_cast<double>(slice_pitch);
    return end < static_cast<double>(max_bytes) && row_pitch >= region[0] && row_pitch > 0 &&
           slice_pitch >= row_pitch * region[1] && slice_pitch % row_pitch == 0;
  }
  Bytes begin() const { return origin[0] + origin[1] * row_pitch + origin[2] * slice_pitch; }
  Bytes length() const { return region[0] + (region[1] - 1) * row_pitch + (region[2] - 1) * slice_pitch; }
  // From each row to the next, through all slices. Zero if that varies.
  Bytes pitch() const {
    if (region[2] == 1) return row_pitch;
    if (region[1] == 1) return slice_pitch;
    return slice_pitch == row_pitch * region[1] ? row_pitch : 0;
  }

  Triple origin;
  Triple region;
  Bytes row_pitch;
  Bytes slice_pitch;
};

std::optional<Reason> objection_to_flags(cl_mem memory, bool upload) {
  const cl_mem_flags harmless = CL_MEM_READ_WRITE | CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY |
                                CL_MEM_COPY_HOST_PTR |
                                (upload ? CL_MEM_HOST_WRITE_ONLY : CL_MEM_HOST_READ_ONLY);
  for (; memory; memory = info_of<cl_mem>(memory, CL_MEM_ASSOCIATED_MEMOBJECT)) {
    const cl_mem_flags flags = info_of<cl_mem_flags>(memory, CL_MEM_FLAGS) & ~harmless;
    if (flags & (CL_MEM_HOST_NO_ACCESS | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_WRITE_ONLY))
      return Reason::invalid;
    if (flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR)) return Reason::pinned;
    if (flags) return Reason::unknown_form;
  }
  return {};
}

std::optional<Reason> objection_to_buffer(const Call& call) {
  const Side device{call.device, call};
  if (info_of<cl_mem_object_type>(call.memory, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER || !device.is_valid() ||
      device.begin() + device.length() > info_of<std::size_t>(call.memory, CL_MEM_SIZE)) {
    return Reason::invalid;
  }
  return device.pitch() == 0 ? std::optional{Reason::unknown_form} : std::nullopt;
}

std::optional<Reason> objection_to_image(const Call& call) {
  const auto size = [&](cl_image_info name) {
    return info_of<std::size_t>(call.memory, name, cl().clGetImageInfo);
  };
  const auto type = info_of<cl_mem_object_type>(call.memory, CL_MEM_TYPE);
  const bool flat = type == CL_MEM_OBJECT_IMAGE2D;
  if (!flat && type != CL_MEM_OBJECT_IMAGE3D && type != CL_MEM_OBJECT_IMAGE2D_ARRAY)
    return Reason::unknown_form;
  // A vendor's formats may have planes, or pixels that go in pairs. And chunks must end where pixels do.
  const auto format = info_of<cl_image_format>(call.memory, CL_IMAGE_FORMAT, cl().clGetImageInfo);
  if (format.image_channel_order > CL_ABGR || !std::has_single_bit(call.element_bytes) ||
      call.host.row_pitch % call.element_bytes != 0) {
    return Reason::unknown_form;
  }
  if (flat && call.host.slice_pitch != 0) return Reason::invalid;
  const Triple whole{size(CL_IMAGE_WIDTH), size(CL_IMAGE_HEIGHT),
                     flat ? 1 : size(type == CL_MEM_OBJECT_IMAGE3D ? CL_IMAGE_DEPTH : CL_IMAGE_ARRAY_SIZE)};
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (call.region[axis] > whole[axis] || call.device.origin[axis] > whole[axis] - call.region[axis])
      return Reason::invalid;
  }
  return {};
}

}  // namespace

std::optional<Reason> objection_to(const Call& call, cl_context context) {
  const Side host{call.host, call};
  if (!call.data || !host.is_valid() || (call.wait_count == 0) != (call.wait_list == nullptr) ||
      info_of<cl_context>(call.memory, CL_MEM_CONTEXT) != context) {
    return Reason::invalid;
  }
  if (const auto reason = objection_to_flags(call.memory, call.upload)) return reason;
  if (const auto reason = call.form == Form::image ? objection_to_image(call) : objection_to_buffer(call))
    return reason;
  if (host.pitch() == 0) return Reason::unknown_form;
  if (!is_usable({static_cast<std::byte*>(call.data) + host.begin(), host.length()}, !call.upload))
    return Reason::invalid;
  return {};
}

Payload payload_of(const Call& call, void* device_memory) {
  const Side host{call.host, call};
  const Side device{call.form == Form::image ? Layout{} : call.device, call};
  std::byte* const data = static_cast<std::byte*>(call.data) + host.begin();
  const DevicePlace place{device_memory, device.begin()};
  if (host.length() == call.bytes() && device.length() == call.bytes())
    return CopyBlock{data, place, call.bytes()};
  return CopyRows{data, host.pitch(), place, device.pitch(), host.region[0], call.region[1] * call.region[2]};
}

Call first_element_of(const Call& call) {
  Call first = call;
  first.region = {1, 1, 1};
  if (call.form == Form::image) first.host = {};
  if (call.form != Form::rectangle) return first;
  // The origins count in pitches, which may have been left to follow from the region.
  for (Layout* const layout : {&first.device, &first.host}) {
    const Side side{*layout, call};
    *layout = {side.origin, side.row_pitch, side.slice_pitch};
  }
  return first;
}

}  // namespace copyplan::intercept::opencl
