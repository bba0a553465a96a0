#include "base/error.hpp"
#include "client/boundary.hpp"
#include "client/mover_handle.hpp"

using namespace copyplan;
using namespace copyplan::client;

struct copyplan_buffer {
  explicit copyplan_buffer(std::unique_ptr<HostBuffer> made)
      : data{made->data()}, size{made->size()}, allocation{made->allocation()}, owner{std::move(made)} {}

  void* data;
  Bytes size;
  Allocation allocation;
  ProcessBound<std::unique_ptr<HostBuffer>> owner;
};

namespace {

template <class Make>
copyplan_status create_buffer(copyplan_mover* mover, size_t bytes, copyplan_buffer** buffer, Make&& make) {
  return create(buffer, [&] {
    if (bytes == 0 || bytes > max_bytes) {
      throw Exception{Failure::bad_input, "a buffer cannot have " + std::to_string(bytes) + " bytes"};
    }
    return new copyplan_buffer{make(*required(mover, "mover")->movers().for_call())};
  });
}

}  // namespace

copyplan_status copyplan_buffer_allocate(copyplan_mover* mover, size_t bytes, copyplan_direction direction,
                                         uint64_t reuse, copyplan_buffer** buffer) {
  return create_buffer(mover, bytes, buffer, [&](DeviceMover& maker) {
    return maker.allocate(bytes, enum_from<Direction>(direction, "direction"), reuse == 0 ? 1 : reuse);
  });
}

copyplan_status copyplan_buffer_allocate_pinned(copyplan_mover* mover, size_t bytes,
                                                copyplan_buffer** buffer) {
  return create_buffer(mover, bytes, buffer,
                       [&](DeviceMover& maker) { return maker.allocate_pinned(bytes); });
}

copyplan_status copyplan_buffer_register(copyplan_mover* mover, void* host, size_t bytes,
                                         copyplan_buffer** buffer) {
  return create_buffer(mover, bytes, buffer, [&](DeviceMover& maker) {
    return maker.register_memory(static_cast<std::byte*>(required(host, "host")), bytes);
  });
}

void copyplan_buffer_free(copyplan_buffer* buffer) { delete buffer; }

void* copyplan_buffer_data(const copyplan_buffer* buffer) {
  return buffer == nullptr ? nullptr : buffer->data;
}

size_t copyplan_buffer_size(const copyplan_buffer* buffer) { return buffer == nullptr ? 0 : buffer->size; }

copyplan_allocation copyplan_buffer_allocation(const copyplan_buffer* buffer) {
  return static_cast<copyplan_allocation>(buffer == nullptr ? Allocation::pageable : buffer->allocation);
}
