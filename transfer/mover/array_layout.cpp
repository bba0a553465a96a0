#include "transfer/mover/array_layout.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <functional>

#include "base/error.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/staging/parallel_copy.hpp"

namespace copyplan {
namespace {

// Each axis at least doubles the size.
constexpr std::size_t most_axes = std::bit_width(max_bytes);

// From the first element of an axis to its last.
std::ptrdiff_t reach_of(const Axis& axis, Side side) {
  return axis.*side * static_cast<std::ptrdiff_t>(axis.length - 1);
}

// Joins each axis that continues the one inside it. The bytes of a run are the innermost.
ArrayLayout merged(ArrayLayout layout) {
  std::vector<Axis> outward{{layout.width, 1, 1}};
  for (std::size_t i = layout.axes.size(); i-- > 0;) {
    const Axis& axis = layout.axes[i];
    Axis& inner = outward.back();
    const auto length = static_cast<std::ptrdiff_t>(inner.length);
    if (axis.host_stride == inner.host_stride * length &&
        axis.device_stride == inner.device_stride * length) {
      inner.length *= axis.length;
    } else {
      outward.push_back(axis);
    }
  }
  layout.width = outward.front().length;
  layout.axes.assign(outward.rbegin(), outward.rend() - 1);
  return layout;
}

// Calls `visit` with each run's distances from the first run, on the host and on the device.
template <class Visit>
void for_each_run(std::span<const Axis> axes, const Visit& visit, std::ptrdiff_t host = 0,
                  std::ptrdiff_t device = 0) {
  if (axes.empty()) return visit(host, device);
  const auto [length, host_stride, device_stride] = axes.front();
  if (axes.size() == 1) {
    // The compiler keeps a local copy in registers, since no byte that is written can alias it.
    const Visit local = visit;
    for (Bytes i = 0; i < length; ++i, host += host_stride, device += device_stride) local(host, device);
    return;
  }
  for (Bytes i = 0; i < length; ++i, host += host_stride, device += device_stride)
    for_each_run(axes.subspan(1), visit, host, device);
}

// The first stride of each axis is the source's.
void copy_runs(std::byte* to, const std::byte* from, std::span<const Axis> axes, Bytes width,
               std::span<const std::uint8_t> mask) {
  const auto each = [&](auto copy) {
    for_each_run(axes,
                 [=](std::ptrdiff_t source, std::ptrdiff_t target) { copy(to + target, from + source); });
  };
  // A width that the compiler knows takes one instruction in place of a call.
  const auto each_of = [&](auto size) {
    each([size](std::byte* target, const std::byte* source) { std::memcpy(target, source, size); });
  };
  if (!mask.empty()) {
    return each([mask, width](std::byte* target, const std::byte* source) {
      for (Bytes element = 0; element < width; element += mask.size()) {
        for (Bytes i = 0; i < mask.size(); ++i) {
          if (mask[i] != 0) target[element + i] = source[element + i];
        }
      }
    });
  }
  switch (width) {
    case 1:
      return each_of(std::integral_constant<Bytes, 1>{});
    case 2:
      return each_of(std::integral_constant<Bytes, 2>{});
    case 4:
      return each_of(std::integral_constant<Bytes, 4>{});
    case 8:
      return each_of(std::integral_constant<Bytes, 8>{});
    default:
      return each_of(width);
  }
}

}  // namespace

Bytes ArrayLayout::bytes() const {
  Bytes total = width;
  for (const Axis& axis : axes) total *= axis.length;
  return total;
}

CopyBlock ArrayLayout::device_extent() const {
  CopyBlock extent{nullptr, device, width};
  for (const Axis& axis : axes) {
    const std::ptrdiff_t reach = reach_of(axis, &Axis::device_stride);
    extent.device.offset += std::min<std::ptrdiff_t>(reach, 0);
    extent.size += std::abs(reach);
  }
  return extent;
}

std::optional<CopyRows> ArrayLayout::as_rows(Bytes max_pitch) const {
  if (axes.size() > 1 || !mask.empty()) return {};
  if (axes.empty()) return CopyRows{host, width, device, width, width, 1};
  const auto [count, host_pitch, device_pitch] = axes.front();
  if (std::min(host_pitch, device_pitch) < static_cast<std::ptrdiff_t>(width)) return {};
  if (static_cast<Bytes>(std::max(host_pitch, device_pitch)) > max_pitch) return {};
  return CopyRows{host, static_cast<Bytes>(host_pitch), device, static_cast<Bytes>(device_pitch), width,
                  count};
}

std::vector<CopyPiece> ArrayLayout::as_pieces() const {
  std::vector<CopyPiece> pieces;
  for_each_run(axes, [&](std::ptrdiff_t on_host, std::ptrdiff_t on_device) {
    pieces.push_back({host + on_host, device.offset + on_device, width});
  });
  return pieces;
}

void ArrayLayout::for_each_rectangle(FunctionRef<void(const CopyRows&)> visit) const {
  for (auto field = mask.begin(); (field = std::find_if(field, mask.end(), std::identity{})) != mask.end();) {
    const auto end = std::find(field, mask.end(), 0);
    const auto start = field - mask.begin();
    const auto element = static_cast<std::ptrdiff_t>(mask.size());
    ArrayLayout part{host + start, device + start, static_cast<Bytes>(end - field), axes};
    part.axes.push_back({width / mask.size(), element, element});
    part.for_each_rectangle(visit);
    field = end;
  }
  if (!mask.empty()) return;

  // The longest axis that can be the rows of a rectangle makes for the fewest calls.
  const auto run = static_cast<std::ptrdiff_t>(width);
  std::vector<Axis> others = axes;
  others.push_back({1, run, run});
  const auto longest = std::ranges::max_element(others, {}, [run](const Axis& axis) {
    return std::min(axis.host_stride, axis.device_stride) >= run ? axis.length : 0;
  });
  const Axis rows = *longest;
  others.erase(longest);
  const auto host_pitch = static_cast<Bytes>(rows.host_stride);
  const auto device_pitch = static_cast<Bytes>(rows.device_stride);
  constexpr Bytes most_bytes = 4 * MiB;
  const Bytes most_rows = std::clamp<Bytes>(most_bytes / width, 1, 16384);
  for_each_run(others, [&](std::ptrdiff_t on_host, std::ptrdiff_t on_device) {
    for (Bytes row = 0; row < rows.length; row += most_rows) {
      for (Bytes column = 0; column < width; column += most_bytes) {
        visit({host + on_host + row * host_pitch + column, host_pitch,
               device + on_device + row * device_pitch + column, device_pitch,
               std::min(most_bytes, width - column), std::min(most_rows, rows.length - row)});
      }
    }
  });
}

ArrayLayout ArrayLayout::ordered_by(Side side) const {
  ArrayLayout ordered = *this;
  for (Axis& axis : ordered.axes) {
    if (axis.*side >= 0) continue;
    ordered.host += reach_of(axis, &Axis::host_stride);
    ordered.device.offset += reach_of(axis, &Axis::device_stride);
    axis = {axis.length, -axis.host_stride, -axis.device_stride};
  }
  // An axis that only repeats its elements goes outside, where it splits no run.
  std::ranges::stable_sort(ordered.axes, std::greater{},
                           [side](const Axis& axis) { return axis.*side == 0 ? PTRDIFF_MAX : axis.*side; });
  return merged(std::move(ordered));
}

ArrayLayout ArrayLayout::packed(Side side) const {
  ArrayLayout result = *this;
  Bytes stride = width;
  for (std::size_t i = result.axes.size(); i-- > 0;) {
    Axis& axis = result.axes[i];
    axis.*side = static_cast<std::ptrdiff_t>(stride);
    stride *= axis.length;
  }
  return merged(std::move(result));
}

ArrayLayout checked_layout(ArrayLayout given, Direction direction) {
  const auto require = [](bool holds, const char* otherwise) {
    if (!holds) throw Exception{Failure::bad_input, otherwise};
  };
  std::erase_if(given.axes, [](const Axis& axis) { return axis.length == 1; });
  Bytes total = given.width;
  for (const Axis& axis : given.axes) {
    require(axis.length <= max_bytes / total, "the array has more bytes than any memory");
    total *= axis.length;
    const auto most = static_cast<std::ptrdiff_t>(max_bytes / axis.length);
    const auto [lower, higher] = std::minmax(axis.host_stride, axis.device_stride);
    require(-most <= lower && higher <= most, "the array's strides reach outside any memory");
  }
  require(given.device_extent().device.offset <= given.device.offset,
          "the array's negative strides reach back further than device_offset");

  const Side written = direction == Direction::h2d ? &Axis::device_stride : &Axis::host_stride;
  const ArrayLayout ordered = given.ordered_by(written);
  auto extent = static_cast<std::ptrdiff_t>(ordered.width);
  for (std::size_t i = ordered.axes.size(); i-- > 0;) {
    const Axis& axis = ordered.axes[i];
    require(axis.*written >= extent, "the destination has elements that may share memory");
    extent += reach_of(axis, written);
  }
  if (std::ranges::find(given.mask, 0) == given.mask.end()) given.mask = {};
  return given;
}

void copy_on_host(const ArrayLayout& layout, Direction direction, std::byte* in_place_of_device,
                  ThreadPool& pool) {
  const bool up = direction == Direction::h2d;
  std::byte* const to = up ? in_place_of_device : layout.host;
  const std::byte* const from = up ? layout.host : in_place_of_device;
  std::vector<Axis> axes = layout.axes;
  if (!up) {
    for (Axis& axis : axes) std::swap(axis.host_stride, axis.device_stride);
  }
  if (axes.empty() || pool.threads() < 2) return copy_runs(to, from, axes, layout.width, layout.mask);

  // The threads share the outermost axis that is long enough, or else the longest.
  const Bytes wanted = divide_up(layout.bytes(), huge_page_bytes);
  const auto parts_of = [wanted](const Axis& axis) { return std::min(axis.length, wanted); };
  const auto split = std::ranges::max_element(axes, {}, parts_of);
  const Bytes parts = parts_of(*split);
  for_each_in_parallel(parts, pool, pool.threads(), [&](Bytes part) {
    const auto start_of = [&](Bytes index) { return split->length * index / parts; };
    const auto first = static_cast<std::ptrdiff_t>(start_of(part));
    std::array<Axis, most_axes> own;
    std::ranges::copy(axes, own.begin());
    own[split - axes.begin()].length = start_of(part + 1) - first;
    copy_runs(to + first * split->device_stride, from + first * split->host_stride, {own.data(), axes.size()},
              layout.width, layout.mask);
  });
}

}  // namespace copyplan
