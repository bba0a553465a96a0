#pragma once

#include "planner/copy_planner.hpp"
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

// The payload's shape, in the planner's terms.
CopyShape shape_of(const Payload& payload, Bytes size);

// Earlier work in the stream may still write the host's memory, so a copy that reads it waits first.
inline void wait_for_earlier_work(Backend& backend, Stream stream) {
  backend.require_waitable(stream);
  backend.finish(stream, Wait::spin);
}

Pinning pinning_of(Backend& backend, const Payload& payload);

// The payload as pieces that each lie within one pinned range or outside all. Empty if it crosses no range's
// end.
std::vector<CopyPiece> split_at_pinned_ranges(Backend& backend, const Payload& payload);

}  // namespace copyplan
