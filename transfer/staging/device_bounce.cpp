#include "transfer/staging/device_bounce.hpp"

#include <cstring>

#include "base/error.hpp"
#include "transfer/host/allocation.hpp"

namespace copyplan {

void DeviceBounce::borrow(void* memory, Bytes size) {
  memory_ = memory;
  capacity_ = size;
}

bool DeviceBounce::allocate(Bytes size) {
  try {
    allocated_ = backend_->allocate_transient(stream_, size);
  } catch (const Exception&) {
    return false;  // If the fault is not a lack of memory, the copy itself will report it.
  }
  if (allocated_) borrow(allocated_.get(), size);
  return is_allocated();
}

void DeviceBounce::drop() {
  borrow(nullptr, 0);
  allocated_.reset();
}

void DeviceBounce::release() {
  if (!allocated_) return;
  drop();
  backend_->finish(stream_, Wait::spin);
}

void DeviceBounce::copy(Direction direction, const CopyBlock& part, const DeviceBlock& whole, Fence* after) {
  if (part.size == whole.size) return backend_->copy(stream_, direction, part, after);
  const Bytes offset = part.device.offset - whole.place.offset;
  const CopyBlock bounced{part.host, {memory_, offset}, part.size};
  if (whole.size > capacity_) {
    copy_through_host(direction, part, whole);
  } else if (direction == Direction::d2h) {
    if (offset == 0) backend_->copy_on_device(stream_, {memory_}, whole.place, whole.size);
    return backend_->copy(stream_, direction, bounced, after);
  } else if (offset + part.size < whole.size) {
    return backend_->copy(stream_, direction, bounced, after);
  } else {
    backend_->copy(stream_, direction, bounced, nullptr);
    backend_->copy_on_device(stream_, whole.place, {memory_}, whole.size);
  }
  if (after) backend_->mark(stream_, *after);
}

// The one operation is then the vendor's plain call.
void DeviceBounce::copy_through_host(Direction direction, const CopyBlock& part, const DeviceBlock& whole) {
  if (!on_host_ || on_host_->size() < whole.size) {
    on_host_.reset();
    on_host_ = allocate_temporary(whole.size);
  }
  const Bytes offset = part.device.offset - whole.place.offset;
  const bool up = direction == Direction::h2d;
  if (up) std::memcpy(on_host_->data() + offset, part.host, part.size);
  if (up ? offset + part.size == whole.size : offset == 0)
    backend_->copy_plainly(stream_, direction, {on_host_->data(), whole.place, whole.size});
  if (!up) std::memcpy(part.host, on_host_->data() + offset, part.size);
}

}  // namespace copyplan
