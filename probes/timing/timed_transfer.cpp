#include "probes/timing/timed_transfer.hpp"

#include <numeric>

namespace copyplan {
namespace {

Shape scattered_pieces(Bytes bytes, Bytes count) {
  // As far apart as they are long, so that no driver can merge two.
  const Bytes pitch = 2 * (bytes / count);
  return {bytes, count, pitch, pitch, true};
}

// Steps of this length, modulo `count`, visit every place once and none next to the last.
Bytes shuffling_step(Bytes count, double share) {
  auto step = static_cast<Bytes>(static_cast<double>(count) * share) + 1;
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

}  // namespace

Shape Shape::of(Layout layout, Bytes piece_bytes, Bytes bytes) {
  if (layout == Layout::contiguous) return {bytes};
  if (layout == Layout::pieces) return scattered_pieces(bytes, bytes / piece_bytes);
  Shape shape{bytes, bytes / piece_bytes, 2 * piece_bytes, piece_bytes};
  if (layout == Layout::wide_rows) shape.host_pitch += wide_row_gap;
  if (layout == Layout::odd_rows) shape.host_pitch += 1;
  if (layout == Layout::pitched_rows) shape.device_pitch = shape.host_pitch;
  return shape;
}

Shape Shape::of(const PlanRequest& request) {
  if (request.pieces) return scattered_pieces(request.bytes, *request.pieces);
  const Bytes count = request.rows.value_or(1);
  const Bytes width = request.bytes / count;
  const Shape shape{request.bytes, count, request.pitch.value_or(width),
                    request.device_pitch.value_or(width)};
  return shape.host_pitch == width && shape.device_pitch == width ? Shape{request.bytes} : shape;
}

Payload Shape::at(std::byte* host, void* device, std::vector<CopyPiece>& storage) const {
  if (count == 1) return CopyBlock{host, {device}, bytes};
  if (!scattered) return CopyRows{host, host_pitch, {device}, device_pitch, width(), count};
  const Bytes host_step = shuffling_step(count, 0.618);
  const Bytes device_step = shuffling_step(count, 0.414);
  storage.resize(count);
  for (Bytes i = 0; i < count; ++i) {
    storage[i] = {host + i * host_step % count * host_pitch, i * device_step % count * device_pitch, width()};
  }
  return CopyPieces{device, storage};
}

}  // namespace copyplan
