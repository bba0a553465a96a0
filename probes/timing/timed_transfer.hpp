#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include <fmt/core.h>

#include "planner/model/profile.hpp"
#include "probes/timing/samples.hpp"
#include "transfer/probe_backend.hpp"

namespace copyplan {

// Steps of this length, modulo `count`, visit every place once and none next to the last.
inline Bytes shuffling_step(Bytes count, double share) {
  auto step = static_cast<Bytes>(static_cast<double>(count) * share) + 1;
  while (std::gcd(step, count) != 1) ++step;
  return step;
}

// How a payload lies in memory, apart from where.
struct Shape {
  Bytes bytes = 0;
  Bytes count = 1;  // Of rows or pieces.
  Bytes host_pitch = 0;
  Bytes device_pitch = 0;
  bool scattered = false;

  static Shape scattered_pieces(Bytes bytes, Bytes count) {
    // As far apart as they are long, so that no driver can merge two.
    const Bytes pitch = 2 * (bytes / count);
    return {bytes, count, pitch, pitch, true};
  }

  static Shape of(Layout layout, Bytes piece_bytes, Bytes bytes) {
    if (layout == Layout::contiguous) return {bytes};
    if (layout == Layout::pieces) return scattered_pieces(bytes, bytes / piece_bytes);
    Shape shape{bytes, bytes / piece_bytes, 2 * piece_bytes, piece_bytes};
    if (layout == Layout::wide_rows) shape.host_pitch += wide_row_gap;
    if (layout == Layout::odd_rows) shape.host_pitch += 1;
    if (layout == Layout::pitched_rows) shape.device_pitch = shape.host_pitch;
    return shape;
  }

  static Shape of(const PlanRequest& request) {
    if (request.pieces) return scattered_pieces(request.bytes, *request.pieces);
    const Bytes count = request.rows.value_or(1);
    const Bytes width = request.bytes / count;
    const Shape shape{request.bytes, count, request.pitch.value_or(width),
                      request.device_pitch.value_or(width)};
    return shape.host_pitch == width && shape.device_pitch == width ? Shape{request.bytes} : shape;
  }

  Bytes width() const { return bytes / count; }
  Bytes host_span() const { return count == 1 ? bytes : count * host_pitch; }
  Bytes device_span() const { return count == 1 ? bytes : count * device_pitch; }

  // Scattered pieces are listed in `storage`, in a different shuffled order on each side.
  Payload at(std::byte* host, void* device, std::vector<CopyPiece>& storage) const {
    if (count == 1) return CopyBlock{host, {device}, bytes};
    if (!scattered) return CopyRows{host, host_pitch, {device}, device_pitch, width(), count};
    const Bytes host_step = shuffling_step(count, 0.618);
    const Bytes device_step = shuffling_step(count, 0.414);
    storage.resize(count);
    for (Bytes i = 0; i < count; ++i) {
      storage[i] = {host + i * host_step % count * host_pitch, i * device_step % count * device_pitch,
                    width()};
    }
    return CopyPieces{device, storage};
  }
};

// One transfer to time.
struct TimedTransfer {
  Choice choice;
  Direction direction = Direction::h2d;  // Never roundtrip.
  Shape shape;
  double gpu_passes = 0;  // Of a kernel that reads an upload, or writes a download.
  double cpu_passes = 0;  // Of the calling thread, which reads the host's buffer afterwards.
  bool warm = false;      // The calling thread writes the host's buffer beforehand, untimed.
};

inline CopyBlock part_of(const Payload& payload, double place) {
  const auto pick = [&](Bytes count) { return static_cast<Bytes>(place * static_cast<double>(count - 1)); };
  if (const auto* rows = std::get_if<CopyRows>(&payload)) {
    const Bytes row = pick(rows->count);
    return {rows->host + row * rows->host_pitch, rows->device + row * rows->device_pitch, rows->width};
  }
  if (const auto* pieces = std::get_if<CopyPieces>(&payload)) {
    const CopyPiece& piece = pieces->list[pick(pieces->list.size())];
    return {piece.host, {pieces->device_memory, piece.device_offset}, piece.size};
  }
  return std::get<CopyBlock>(payload);
}

// `place` runs from 0 to 1.
inline CopyBlock stretch_at(const Payload& payload, double place) {
  const CopyBlock part = part_of(payload, place);
  const Bytes size = std::min(part.size, KiB);
  const auto skipped = static_cast<Bytes>(place * static_cast<double>(part.size - size));
  return {part.host + skipped, part.device + skipped, size};
}

// Proves that a transfer moved its bytes, by stretches at its start, its end and between. It writes random
// bytes to those on the device beforehand, so that the two sides agree afterwards only if the data crossed.
class ByteCheck {
 public:
  ByteCheck(ProbeBackend& backend, Stream stream, const Payload& payload)
      : backend_{backend}, stream_{stream} {
    std::minstd_rand random{
        static_cast<unsigned>(std::chrono::steady_clock::now().time_since_epoch().count())};
    for (const double place : {0.0, std::generate_canonical<double, 32>(random), 1.0}) {
      const CopyBlock& stretch = stretches_.emplace_back(stretch_at(payload, place));
      std::vector<std::byte> stamp(stretch.size);
      for (std::byte& byte : stamp) byte = static_cast<std::byte>(random() >> 8);
      backend_.copy_plainly(stream_, Direction::h2d, {stamp.data(), stretch.device, stretch.size});
    }
    backend_.finish(stream_, Wait::spin);
  }

  // Throws WrongBytes.
  void confirm() const {
    for (const CopyBlock& stretch : stretches_) {
      std::vector<std::byte> on_device(stretch.size);
      backend_.copy_plainly(stream_, Direction::d2h, {on_device.data(), stretch.device, stretch.size});
      if (!std::equal(on_device.begin(), on_device.end(), stretch.host)) {
        throw WrongBytes{
            fmt::format("host and device differ after the transfer, near byte {} of the device's buffer",
                        stretch.device.offset)};
      }
    }
  }

 private:
  ProbeBackend& backend_;
  Stream stream_;
  std::vector<CopyBlock> stretches_;
};

}  // namespace copyplan
