#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/function_ref.hpp"
#include "planner/model/strategy.hpp"
#include "transfer/payload.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace copyplan {

// Laid out as copyplan_axis. The strides are in bytes.
struct [[gnu::may_alias]] Axis {
  Bytes length = 0;
  std::ptrdiff_t host_stride = 0;
  std::ptrdiff_t device_stride = 0;
};

// Either &Axis::host_stride or &Axis::device_stride.
using Side = std::ptrdiff_t Axis::*;

// A strided array on the host and on the device: runs of `width` bytes, repeated along each axis.
struct ArrayLayout {
  std::byte* host = nullptr;  // With `device`, the place of the first run.
  DevicePlace device;
  Bytes width = 0;
  std::vector<Axis> axes;  // From the outermost in.
  // It repeats along a run, and a byte of the destination is left alone where it has a zero. It may be empty.
  std::span<const std::uint8_t> mask;

  Bytes bytes() const;
  // From the lowest byte on the device to the highest, with no host address.
  CopyBlock device_extent() const;
  // Unset if the layout is more than one rectangle, has a longer pitch, or has a mask.
  std::optional<CopyRows> as_rows(Bytes max_pitch) const;
  std::vector<CopyPiece> as_pieces() const;
  // They cover the bytes that are to be copied, and each takes the vendor's call a few milliseconds at most.
  void for_each_rectangle(FunctionRef<void(const CopyRows&)> visit) const;

  // The same copy with the fewest axes, in the order of one side's addresses.
  ArrayLayout ordered_by(Side side) const;
  // One side's runs are replaced by runs that lie end to end.
  ArrayLayout packed(Side side) const;
};

// Drops the axes of length 1. Throws bad_input for sizes that overflow, an array that begins before the
// device memory, or a destination whose elements may overlap. The array must not be empty.
ArrayLayout checked_layout(ArrayLayout given, Direction direction);

// Makes the copy on the CPU, with host memory at `in_place_of_device` where the device's first run would be.
void copy_on_host(const ArrayLayout& layout, Direction direction, std::byte* in_place_of_device,
                  ThreadPool& pool);

}  // namespace copyplan
