
#include "intercept/opencl/copies.hpp"
#include "intercept/opencl/driver_memory.hpp"
#include "intercept/record/opencl/recorder.hpp"

namespace copyplan::intercept::opencl {
namespace {

// It crosses the link if just one of its sides is in host memory.
Operation operation_between(bool from_host, bool to_host) {
  return from_host == to_host ? Operation::device_copy : from_host ? Operation::upload : Operation::download;
}

}  // namespace

Extent extent_of(const Size* region, cl_mem image) {
  return region ? Extent{region[0] * (image ? pixel_bytes(image) : 1), region[1], region[2]} : Extent{};
}

void record_object_copy(const Command& command, Extent extent, Shape shape) {
  const auto is_on_host = [&](Size at) {
    return stays_in_host_memory(from_word<cl_mem>(command.call.arguments[at]));
  };
  const Operation operation = operation_between(is_on_host(1), is_on_host(2));
  const HostMemory memory = operation == Operation::device_copy ? HostMemory::unknown : HostMemory::pinned;
  record_only({.operation = operation, .memory = memory, .shape = shape, .extent = extent}, command, false);
}

void record_svm_copy(Call& call, Word /*queue*/, cl_bool blocking, Word to, Word from, Size size) {
  const auto is_on_host = [](Word address) {
    const auto range = range_overlapping(address, 1);
    return !range || range->use != DriverRange::Use::svm;
  };
  const Operation operation = operation_between(is_on_host(from), is_on_host(to));
  const Word host = operation == Operation::device_copy ? 0 : operation == Operation::upload ? from : to;
  record_only({.operation = operation, .extent = {size}, .host = {host}}, {call, 5}, blocking != CL_FALSE);
}

Size record_map(const Map& map, const Command& command) {
  const bool moves =
      map.memory ? !stays_in_host_memory(map.memory) : !device_of(command.queue()).shares_memory;
  if (moves && (map.flags & CL_MAP_WRITE_INVALIDATE_REGION) == 0) {
    record_only({.operation = Operation::download, .shape = Shape::map, .extent = {map.bytes}}, command,
                map.blocks);
  } else {
    record_idle_map(map.memory, map.blocks, command);
  }
  return moves && (map.flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION)) != 0 ? map.bytes : 0;
}

}  // namespace copyplan::intercept::opencl
