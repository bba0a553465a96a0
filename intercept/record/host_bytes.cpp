#include "intercept/record/host_bytes.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "intercept/record/job.hpp"
#include "transfer/host/residency.hpp"

namespace copyplan::intercept::record {
namespace {

// Smaller ones, such as a flag or a count, are equal by chance.
constexpr std::int64_t least_to_hash = 1024;

constinit Memo<1 << 18> moved_before;

const unsigned char* row_at(const HostBytes& host, std::size_t slice, std::size_t row) {
  return reinterpret_cast<const unsigned char*>(host.place.start + slice * host.place.slice_pitch +
                                                row * host.place.row_pitch);
}

std::uint64_t hash_of(const HostBytes& host) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_64bits_reset(&state);
  for (std::size_t slice = 0; slice < host.extent.slices; ++slice) {
    for (std::size_t row = 0; row < host.extent.rows; ++row)
      XXH3_64bits_update(&state, row_at(host, slice, row), host.extent.width);
  }
  return XXH3_64bits_digest(&state);
}

}  // namespace

bool looks_untouched(const HostBytes& host) {
  const auto& [width, rows, slices] = host.extent;
  return host.place.start != 0 && !is_resident(row_at(host, slices / 2, rows / 2) + width / 2);
}

void mark_repeats(const HostBytes& host, Entry& copy) {
  if (host.place.start == 0 || copy.bytes < least_to_hash) return;
  const std::uint64_t key = mix(hash_of(host), copy.kind.device);
  const std::uint32_t this_way = copy.kind.operation == static_cast<std::uint8_t>(Operation::upload) ? 1 : 2;
  const std::uint32_t ways = moved_before.find(key).value_or(0);
  if (ways != 0) copy.set((ways & this_way) != 0 ? repeated : round_trip);
  moved_before.put(key, ways | this_way);
}

}  // namespace copyplan::intercept::record
