#pragma once

#include "transfer/backend.hpp"

namespace copyplan {

// What a payload amounts to.
struct Footprint {
  Bytes bytes = 0;
  DevicePlace device_end;
  std::span<const std::byte> host;  // From its first byte to its last.
  bool has_empty_pieces = false;
};

// Throws bad_input for a null pointer, a pitch below the width, or sizes that overflow.
Footprint measure_payload(const Payload& payload);

// The block that a payload is, if it has no gaps on either side.
std::optional<CopyBlock> as_block(const Payload& payload);

// Packing then needs a kernel to put the bytes in their places.
inline bool has_device_gaps(const Payload& payload) {
  const auto* rows = std::get_if<CopyRows>(&payload);
  return rows ? rows->device_pitch != rows->width : std::holds_alternative<CopyPieces>(payload);
}

// Staging places rows with the copy engine.
inline bool unpacks_by_kernel(Strategy strategy, const Payload& payload) {
  return strategy != pageable_staged && has_device_gaps(payload);
}

inline bool uses_kernel(Strategy strategy, const Payload& payload) {
  return traits(strategy).needs_kernel || (uses_staging(strategy) && unpacks_by_kernel(strategy, payload));
}

// It may still write the host's memory.
inline void wait_for_earlier_work(Backend& backend, Stream stream) {
  backend.require_waitable(stream);
  backend.finish(stream, Wait::spin);
}

enum class Pinning {
  none,
  partly,  // A driver may refuse one copy that spans both kinds.
  all,
  all_mapped,  // And kernels reach it at the same address.
};
inline bool wholly_pinned(Pinning pinning) {
  return pinning == Pinning::all || pinning == Pinning::all_mapped;
}
Pinning pinning_of(Backend& backend, const Payload& payload);

// The payload as pieces that each lie within one pinned range or outside all. Empty if it crosses no range's
// end.
std::vector<CopyPiece> split_at_pinned_ranges(Backend& backend, const Payload& payload);

}  // namespace copyplan
