#pragma once

#include <set>

#include "formats/members.hpp"
#include "formats/profile_json.hpp"

// The JSON of the types that several documents hold.
namespace copyplan {

// Finer than any measurement's noise.
inline constexpr int profile_digits = 5;
inline constexpr int most_threads = 4096;
inline constexpr int most_entries = 1024;
inline constexpr std::size_t most_profiles = 256;

template <class Io>
void members(Io& io, Subject<Io, Fingerprint> fingerprint) {
  io.member("driver", fingerprint.driver, {.optional = true});
  io.member("link", fingerprint.link, {.optional = true});
  io.member("cpu", fingerprint.cpu, {.optional = true});
  io.member("kernel", fingerprint.kernel, {.optional = true});
  io.member("probe_version", fingerprint.probe_version);
}

template <class Io>
void members(Io& io, Subject<Io, Device> device) {
  io.member("id", device.id);
  io.derived("label", label_of(device));
  io.member("api", device.api, {.noun = "API"});
  io.member("ordinal", device.ordinal);
  io.member("kind", device.kind, {.noun = "kind of device"});
  io.member("name", device.name);
  io.member("uuid", device.uuid, {.optional = true});
  io.member("pci_address", device.pci_address, {.optional = true});
  io.member("memory_bytes", device.memory_bytes);
  io.member("max_allocation_bytes", device.max_allocation_bytes);
  io.member("numa_node", device.numa_node, {.least = -1});
  io.member("fingerprint", device.fingerprint);
}

inline bool read_value(const Field& field, Device& device, const MemberRule& /*rule*/) {
  if (field["id"].text().empty()) field["id"].refuse("it must not be empty");
  MemberReader reader{field};
  members(reader, device);
  return true;
}

template <class Io>
void members(Io& io, Subject<Io, Choice> choice) {
  io.derived("strategy", choice.strategy);
  io.member("allocation", choice.strategy.allocation);
  io.member("transfer", choice.strategy.transfer);
  if (uses_staging(choice.strategy)) {
    io.member("threads", choice.threads, {.most = most_threads});
    io.member("chunk_bytes", choice.chunk_bytes);
    io.member("routine", choice.routine);
  }
  io.member_unless("allocator", choice.allocator, Allocator::driver);
  io.member_unless("wait", choice.wait, Wait::spin);
}

template <class Io>
void members(Io& io, Subject<Io, Timing> timing) {
  io.member("seconds", timing.seconds);
  io.member("low_seconds", timing.low);
  io.member("high_seconds", timing.high);
  io.member("cpu_seconds", timing.cpu);
}

template <class Io>
void members(Io& io, Subject<Io, Policy> policy) {
  io.member_unless("max_threads", policy.max_threads, std::nullopt, {.most = 1 << 30});
  io.member_unless("pin_budget", policy.pin_budget, std::nullopt);
  io.member("forbidden", policy.forbidden, {.most = most_entries, .optional = true, .extensible = true});
}

template <class Io>
void members(Io& io, Subject<Io, LinkState> link) {
  io.member("generation", link.generation);
  io.member("width", link.width);
  io.member("max_generation", link.max_generation);
  io.member("max_width", link.max_width);
}

template <class Io>
void members(Io& io, Subject<Io, Overlap> overlap) {
  io.member("strategy", overlap.strategy, {.extensible = true});
  io.member("direction", overlap.direction, {.extensible = true});
  io.member("partner", overlap.partner, {.extensible = true});
  io.member("profiling", overlap.profiling);
  io.member("bytes", overlap.bytes);
  io.member("copy_alone_seconds", overlap.copy_alone);
  io.member("partner_alone_seconds", overlap.partner_alone);
  io.member("together_seconds", overlap.together);
}

template <class Io>
void members(Io& io, Subject<Io, SharedLink> shared) {
  io.member("others", shared.others, {.most = most_entries});
  io.member("one_card", shared.one_card);
  io.member("bytes", shared.bytes);
  io.member("upload_alone_seconds", shared.upload_alone);
  io.member("upload_together_seconds", shared.upload_together);
  io.member("download_alone_seconds", shared.download_alone);
  io.member("download_together_seconds", shared.download_together);
}

template <class Io>
void members(Io& io, Subject<Io, Readings> readings) {
  io.member("strategy", readings.strategy);
  io.member("bytes", readings.bytes);
  io.member("upload_seconds", readings.upload);
  io.member("download_seconds", readings.download);
  io.member("link", readings.link);
  io.member("far_node", readings.far_node, {.least = -1});
  io.member("far_upload_seconds", readings.far_upload);
  io.member("overlaps", readings.overlaps, {.most = most_entries});
  io.member_unless("shared", readings.shared, std::nullopt);
}

template <class Io>
void members(Io& io, Subject<Io, ExportOrigin> origin) {
  io.member_unless("host", origin.host, std::string{});
  io.member_unless("imported", origin.imported, std::vector<std::string>{}, {.most = most_profiles});
}

// "allocation/transfer", also for a pair outside the catalogue: managed/copy stands for the allocation alone.
std::string pair_name(Strategy strategy);
std::optional<Strategy> pair_from_name(std::string_view name);
std::optional<Strategy> read_pair(const Field& field);

// Without the members that have their default.
void members(MemberWriter& out, const SeriesKey& key);
void members(MemberWriter& out, const Series& series);
// Without those that a later version added.
bool read_value(const Field& field, std::vector<Series>& all, const MemberRule& rule);

// The same, an item at a time.
inline constexpr std::size_t most_series = 8192;
class SeriesReader {
 public:
  void add(const Field& item, std::vector<Series>& all);

 private:
  std::set<std::array<Bytes, 11>> seen_;
};

bool read_value(const Field& field, Profile& profile, const MemberRule& rule);

void members(MemberWriter& out, const PlanRequest& request);
bool read_value(const Field& field, PlanRequest& request, const MemberRule& rule);

}  // namespace copyplan
