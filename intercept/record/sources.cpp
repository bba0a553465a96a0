#include "intercept/record/sources.hpp"

#include <sys/resource.h>

#include <cstring>

namespace copyplan::intercept::record {
namespace {

struct StorageReads {
  Nanoseconds asked_at = 0;
  std::int64_t bytes = 0;
};
[[gnu::tls_model("initial-exec")]] constinit thread_local StorageReads storage_reads;

// Returns how much has been read since the last time. CUDA reads a source on the calling thread, and OpenCL
// on any. A network file system counts no blocks, but each of its faults reads ahead.
std::int64_t ask_for_storage_reads(Api api) {
  constexpr std::int64_t block = 512;
  constexpr std::int64_t read_ahead = 128 << 10;
  rusage usage{};
  getrusage(api == Api::cuda ? RUSAGE_THREAD : RUSAGE_SELF, &usage);
  const std::int64_t before = storage_reads.bytes;
  storage_reads = {now(), usage.ru_inblock * block + usage.ru_majflt * read_ahead};
  return storage_reads.bytes - before;
}

constinit LockFreeCache<1 << 16> sources_seen;

}  // namespace

void note_storage_reads(Api api) {
  constexpr Nanoseconds stays_current = 1'000'000;
  if (now() - storage_reads.asked_at > stays_current) ask_for_storage_reads(api);
}

bool was_read_from_storage(const Copy& copy, Nanoseconds time) {
  // Page faults bring a file in at less than this from any disk.
  constexpr std::int64_t bytes_per_nanosecond = 4;
  const auto bytes = static_cast<std::int64_t>(copy.bytes());
  return time > bytes / bytes_per_nanosecond && ask_for_storage_reads(copy.api) >= bytes / 4;
}

bool repeats_its_source(const Copy& copy, std::uint8_t device) {
  constexpr std::size_t samples = 16;
  const auto* const first = reinterpret_cast<const unsigned char*>(copy.host.start);
  std::uint64_t key = mix(mix(device, copy.host.start), copy.bytes());
  std::uint64_t any_bits = 0;
  for (std::size_t sample = 0; sample < samples; ++sample) {
    std::uint64_t word = 0;
    std::memcpy(&word, first + (copy.bytes() - sizeof word) * sample / (samples - 1), sizeof word);
    key = mix(key, word);
    any_bits |= word;
  }
  // Sparse data, such as a mask, has the same sample whatever it holds.
  if (any_bits == 0) return false;
  if (sources_seen.find(key)) return true;
  sources_seen.put(key, 1);
  return false;
}

}  // namespace copyplan::intercept::record
