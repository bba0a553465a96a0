#include "probes/timing/byte_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "probes/sweep/experiment.hpp"

namespace copyplan {
namespace {

CopyBlock part_of(const Payload& payload, double place) {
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
CopyBlock stretch_at(const Payload& payload, double place) {
  const CopyBlock part = part_of(payload, place);
  const Bytes size = std::min(part.size, KiB);
  const auto skipped = static_cast<Bytes>(place * static_cast<double>(part.size - size));
  return {part.host + skipped, part.device + skipped, size};
}

}  // namespace

ByteCheck::ByteCheck(ProbeBackend& backend, Stream stream, const Payload& payload)
    : backend_{backend}, stream_{stream} {
  std::minstd_rand random{static_cast<unsigned>(std::chrono::steady_clock::now().time_since_epoch().count())};
  for (const double place : {0.0, std::generate_canonical<double, 32>(random), 1.0}) {
    const CopyBlock& stretch = stretches_.emplace_back(stretch_at(payload, place));
    std::vector<std::byte> stamp(stretch.size);
    for (std::byte& byte : stamp) byte = static_cast<std::byte>(random() >> 8);
    backend_.copy_plainly(stream_, Direction::h2d, {stamp.data(), stretch.device, stretch.size});
  }
  backend_.finish(stream_, Wait::spin);
}

void ByteCheck::confirm() const {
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

}  // namespace copyplan
