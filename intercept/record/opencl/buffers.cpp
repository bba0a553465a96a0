#include <cstring>
#include <utility>

#include "intercept/opencl/copies.hpp"
#include "intercept/opencl/driver_memory.hpp"
#include "intercept/record/calls.hpp"
#include "intercept/record/job.hpp"
#include "intercept/record/opencl/recorder.hpp"
#include "intercept/record/sites/site.hpp"

namespace copyplan::intercept::opencl {
namespace {

using record::CallRecord;

struct HostBuffer {
  cl_mem memory = nullptr;
  const void* host = nullptr;  // Only with CL_MEM_USE_HOST_PTR.
  int references = 1;
  bool device_shares_memory = false;
  bool kernels_may_write = false;
  bool given_to_kernel = false;
  bool was_mapped = false;
  CallRecord creation;

  bool moves_unasked() const { return host && given_to_kernel && !device_shares_memory; }
  // Such a device uses the program's memory as it is.
  bool is_pinned() const { return !host || !device_shares_memory; }
};

// Under the ProcessLock. A buffer whose set is full is not followed.
constinit std::array<std::array<HostBuffer, 8>, 512> host_buffers{};
constinit std::atomic<int> host_buffer_count{};

HostBuffer* place_in_set_of(cl_mem memory, cl_mem wanted) {
  auto& set = host_buffers[mix(0, reinterpret_cast<record::Address>(memory)) % host_buffers.size()];
  const auto found = std::ranges::find(set, wanted, &HostBuffer::memory);
  return found == set.end() ? nullptr : &*found;
}

// Returns the buffer as it was before.
std::optional<HostBuffer> change_buffer(cl_mem memory, auto change) {
  if (!memory || host_buffer_count.load(std::memory_order_relaxed) == 0) return {};
  const record::ProcessLock lock;
  HostBuffer* const buffer = place_in_set_of(memory, memory);
  if (!buffer) return {};
  const HostBuffer before = *buffer;
  change(*buffer);
  if (buffer->references == 0) {
    buffer->memory = nullptr;
    --host_buffer_count;
  }
  return before;
}

void follow(const HostBuffer& buffer) {
  const record::ProcessLock lock;
  HostBuffer* const place = place_in_set_of(buffer.memory, nullptr);
  if (!place) return;
  *place = buffer;
  ++host_buffer_count;
}

CallRecord as_other(CallRecord entry, Operation operation, trace::Shape shape) {
  entry.kind = record::kind_of(entry.kind.site, entry.kind.device, operation,
                               static_cast<std::size_t>(entry.bytes), HostMemory::pinned, shape);
  return entry;
}

// Part of it happens later, in the driver's own time.
CallRecord as_implicit(const CallRecord& entry, Operation operation) {
  CallRecord transfer = as_other(entry, operation, trace::Shape::implicit);
  transfer.set(record::untimed);
  transfer.measured = false;
  return transfer;
}

// False if the buffer has a place on the device, or is not known.
bool stays_in_host_memory(cl_mem memory) {
  const auto buffer = change_buffer(memory, [](HostBuffer& /*unchanged*/) {});
  return buffer && (buffer->device_shares_memory || !buffer->given_to_kernel);
}

// It crosses the link if just one of its sides is in host memory.
Operation operation_between(bool from_host, bool to_host) {
  return from_host == to_host ? Operation::device_copy : from_host ? Operation::upload : Operation::download;
}

}  // namespace

void note_created(cl_mem memory, cl_mem_flags flags, const void* host, record::Nanoseconds start) {
  const record::Nanoseconds end = record::now();
  // An earlier one at its address may have been released where no hook saw it.
  change_buffer(memory, [](HostBuffer& stale) { stale.references = 0; });
  if ((flags & (CL_MEM_USE_HOST_PTR | CL_MEM_ALLOC_HOST_PTR | CL_MEM_COPY_HOST_PTR)) == 0) return;
  const auto size = info<std::size_t>(driver.memory_info, memory, CL_MEM_SIZE);
  if (size == 0 || info<cl_mem>(driver.memory_info, memory, CL_MEM_ASSOCIATED_MEMOBJECT)) return;
  const KnownDevice device = first_device_of(info<cl_context>(driver.memory_info, memory, CL_MEM_CONTEXT));
  HostBuffer buffer{.memory = memory,
                    .host = (flags & CL_MEM_USE_HOST_PTR) != 0 ? host : nullptr,
                    .device_shares_memory = device.shares_memory,
                    .kernels_may_write = (flags & CL_MEM_READ_ONLY) == 0,
                    .creation = {.start = start, .end = end, .bytes = static_cast<std::int64_t>(size)}};
  const record::RowIndex site = record::own_site();
  if ((flags & CL_MEM_COPY_HOST_PTR) != 0) {
    buffer.creation.kind = record::kind_of(site, device.row, Operation::upload, size, HostMemory::pageable,
                                           trace::Shape::implicit);
    record::record_timed(buffer.creation);
    return;
  }
  buffer.creation.kind = record::kind_of(site, device.row, Operation::pin, size, HostMemory::pinned);
  if (buffer.is_pinned()) buffer.creation = record::record_timed(buffer.creation);
  follow(buffer);
}

void retain_memory(Call& call, cl_mem memory) {
  change_buffer(memory, [](HostBuffer& buffer) { ++buffer.references; });
  call.make();
}

void release_memory(Call& call, cl_mem memory) {
  const auto buffer = change_buffer(memory, [](HostBuffer& known) { --known.references; });
  if (!buffer || buffer->references > 1) return static_cast<void>(call.make());
  CallRecord release{.kind = buffer->creation.kind, .start = record::now(), .bytes = buffer->creation.bytes};
  call.make();
  release.end = record::now();
  release.own = release.end - release.start;
  if (!buffer->moves_unasked()) {
    if (buffer->is_pinned()) record::record_timed(as_other(release, Operation::unpin, trace::Shape::block));
  } else if (buffer->kernels_may_write) {
    record::enter(as_implicit(release, Operation::download));
  }
}

// The value may be any bytes of a handle's size.
void set_argument(Call& call, cl_kernel /*kernel*/, cl_uint /*index*/, std::size_t size, const void* value) {
  if (call.make() != CL_SUCCESS || !value || size != sizeof(void*)) return;
  cl_mem memory = nullptr;
  std::memcpy(static_cast<void*>(&memory), value, size);
  auto buffer = change_buffer(memory, [](HostBuffer& known) { known.given_to_kernel = true; });
  if (!buffer || std::exchange(buffer->given_to_kernel, true) || !buffer->moves_unasked()) return;
  record::correct(buffer->creation, as_implicit(buffer->creation, Operation::upload));
}

void add_to_pinning(cl_mem memory, record::Nanoseconds time) {
  const auto is_due = [](const HostBuffer& buffer) {
    return buffer.is_pinned() && !buffer.was_mapped && !buffer.given_to_kernel;
  };
  const auto buffer = change_buffer(memory, [&](HostBuffer& known) {
    if (is_due(known)) known.creation.own += time;
    known.was_mapped = true;
  });
  if (!buffer || !is_due(*buffer)) return;
  CallRecord longer = buffer->creation;
  longer.own += time;
  record::correct(buffer->creation, longer);
}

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
