// A driver copies at most a rectangle in one operation. So an array that is more than that on the device
// crosses the link packed, and one kernel moves it between the packed copy and its own place.
#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "transfer/host/allocation.hpp"
#include "transfer/mover/mover.hpp"
#include "transfer/staging/stream_hold.hpp"

namespace copyplan {
namespace {

// The CPU gathers shorter runs faster than the driver takes a call for each.
constexpr Bytes shortest_listed_run = 16 * KiB;
// Downloading so many bytes, gaps and all, takes no longer than the kernel and its table do.
constexpr Bytes small_extent = 256 * KiB;

ArrayLayout unmasked(ArrayLayout layout) {
  layout.mask = {};
  return layout;
}

// The copy between the device's array and a packed one. A download may read what its mask leaves out.
ArrayLayout device_side_of(const ArrayLayout& layout, Direction direction) {
  return (direction == Direction::h2d ? layout : unmasked(layout)).packed(&Axis::host_stride);
}

// What Backend::move_strided reads behind the packed bytes.
std::vector<std::uint64_t> table_of(const ArrayLayout& layout) {
  std::vector<std::uint64_t> table{layout.width, layout.axes.size(), layout.mask.size()};
  for (std::size_t i = layout.axes.size(); i-- > 0;) {
    const Axis& axis = layout.axes[i];
    table.insert(table.end(), {axis.length, static_cast<std::uint64_t>(axis.device_stride)});
  }
  const std::size_t mask_start = table.size();
  table.resize(mask_start + divide_up(layout.mask.size(), sizeof(std::uint64_t)));
  std::ranges::copy(layout.mask, reinterpret_cast<std::uint8_t*>(table.data() + mask_start));
  return table;
}

// The most bytes that the kernel may move at once, whatever run they are in.
Bytes unit_of(const ArrayLayout& layout) {
  Bytes bits = 16 | layout.width | (layout.mask.empty() ? 0 : 1);
  for (const Axis& axis : layout.axes) bits |= static_cast<Bytes>(axis.device_stride);
  return Bytes{1} << std::countr_zero(bits);
}

constexpr Strategy pageable_rect{Allocation::pageable, Transfer::rect};

// It needs no kernel and no device memory. Where other threads may work in the stream, that is held
// meanwhile.
void copy_in_rectangles(Backend& backend, Stream stream, Direction direction, const ArrayLayout& layout,
                        Access access) {
  const auto copy_in = [&](Stream used, FunctionRef<void()> after_each) {
    layout.for_each_rectangle([&](const CopyRows& rows) {
      run_strategy({backend, used, direction, {pageable_rect}}, rows);
      after_each();
    });
  };
  if (access == Access::exclusive) return copy_in(stream, [] {});
  const StreamOwner side = backend.make_stream(false);
  const auto end = backend.make_fence();
  // No other way is left, so only a deadlock may end it.
  StreamHold hold{backend, stream, *end, std::chrono::seconds{10}};
  for (Backoff backoff{std::chrono::microseconds{100}}; !hold.has_begun();) backoff.pause();
  copy_in({side.get()}, [&] { hold.note_progress(); });
  hold.release();
}

}  // namespace

CopyOutcome DeviceMover::move_array(Direction direction, const ArrayLayout& given, void* stream,
                                    Access access) {
  const ArrayLayout layout = checked_layout(given, direction).ordered_by(&Axis::device_stride);
  if (const auto rows = layout.as_rows(backend_.max_pitch())) return move(direction, *rows, stream, access);

  const DeviceScope scope{backend_};
  const CopyBlock extent = layout.device_extent();
  const DevicePlace end = extent.device + extent.size;
  backend_.require_room(end);
  backend_.require_waitable({stream});
  backend_.pinned_range_of(layout.host);  // It refuses a device pointer, which the CPU would crash on.

  if (device_side_of(layout, direction).as_rows(backend_.max_pitch()))
    return move_rectangle(direction, layout, stream, access);

  if (direction == Direction::d2h && extent.size <= std::max(layout.bytes(), small_extent)) {
    const auto whole = allocate_temporary(extent.size);
    const CopyOutcome outcome =
        move(direction, CopyBlock{whole->data(), extent.device, extent.size}, stream, access);
    reorder(layout, direction, whole->data());
    return outcome;
  }
  try {
    if (!backend_.admits_kernels({&end, 1}, direction))
      throw Exception{Failure::failed, "the device memory is closed to the library's kernels"};
    return move_by_kernel(direction, layout, stream);
  } catch (const Exception& error) {
    state_->engines.note_failure(error.what());
  }
  // Copying the same bytes again does no harm. If the fault is the device's, the vendor's calls will say so.
  return with_packed_host(direction, layout, stream, [&](const ArrayLayout& packed) {
    copy_in_rectangles(backend_, {stream}, direction, packed, access);
    return CopyOutcome{{pageable_rect}, Fallback::strategy_failed};
  });
}

void DeviceMover::reorder(const ArrayLayout& layout, Direction direction,
                          std::byte* in_place_of_device) const {
  ThreadPool pool =
      short_lived_pool(device().numa_node, layout.bytes(), options_.goal == Goal::cpu ? 1 : threads());
  copy_on_host(layout, direction, in_place_of_device, pool);
}

// The layout is one rectangle on the device, and anything on the host.
CopyOutcome DeviceMover::move_rectangle(Direction direction, const ArrayLayout& layout, void* stream,
                                        Access access) {
  if (const auto rows = layout.as_rows(backend_.max_pitch())) return move(direction, *rows, stream, access);
  if (access == Access::exclusive && layout.mask.empty() && layout.width >= shortest_listed_run)
    return move(direction, CopyPieces{layout.device.memory, layout.as_pieces()}, stream, access);

  return with_packed_host(direction, layout, stream, [&](const ArrayLayout& packed) {
    return move(direction, packed.as_rows(backend_.max_pitch()).value(), stream, access);
  });
}

// `copy` gets the layout with a packed copy in place of the caller's host memory.
CopyOutcome DeviceMover::with_packed_host(Direction direction, const ArrayLayout& layout, void* stream,
                                          FunctionRef<CopyOutcome(const ArrayLayout&)> copy) {
  const bool up = direction == Direction::h2d;
  const auto memory = allocate_temporary(layout.bytes());
  const auto exchange = [&] { reorder(layout.packed(&Axis::device_stride), direction, memory->data()); };
  if (up) {
    wait_for_earlier_work(backend_, {stream});
    exchange();
  }
  ArrayLayout packed = device_side_of(layout, direction);
  packed.host = memory->data();
  const CopyOutcome outcome = copy(packed);
  if (!up) exchange();
  return outcome;
}

CopyOutcome DeviceMover::move_by_kernel(Direction direction, const ArrayLayout& given, void* handle) {
  const Stream stream{handle};
  const bool up = direction == Direction::h2d;
  // The packed copy has the host's order, because the device reorders far faster than the CPU.
  const ArrayLayout layout = given.ordered_by(&Axis::host_stride);
  const ArrayLayout on_device = device_side_of(layout, direction);
  ArrayLayout on_link = (up ? unmasked(layout) : layout).packed(&Axis::device_stride);
  const Bytes size = layout.bytes();
  std::vector<std::uint64_t> table = table_of(on_device);
  const Bytes table_start = round_up(size, sizeof(std::uint64_t));
  const Bytes table_bytes = table.size() * sizeof(std::uint64_t);

  kernels_.load();
  PackingBuffers::Lease buffer = packing_buffers_.take(stream, table_start + table_bytes);
  on_link.device = {buffer.memory.get()};
  backend_.copy_plainly(
      stream, Direction::h2d,
      {reinterpret_cast<std::byte*>(table.data()), on_link.device + table_start, table_bytes});
  const auto launch = [&] {
    backend_.move_strided(stream, direction, on_device.device, buffer.memory.get(), size, unit_of(on_device));
  };
  if (!up) launch();
  const CopyOutcome outcome = move_rectangle(direction, on_link, handle, Access::exclusive);
  if (up) launch();
  packing_buffers_.give_back(stream, std::move(buffer));
  return outcome;
}

}  // namespace copyplan
