#pragma once

#include <set>

#include "formats/record.hpp"
#include "planner/model/profile.hpp"

// The parts that several documents hold.
namespace copyplan {

inline constexpr int most_threads = 4096;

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

// "allocation/transfer", also for a pair outside the catalogue: managed/copy stands for the allocation alone.
std::string pair_name(Strategy strategy);
std::optional<Strategy> read_pair(const Field& field);

void members(JsonWriter& out, const SeriesKey& key);
void members(JsonWriter& out, const Series& series);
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

Profile read_profile(const Field& field);

void members(JsonWriter& out, const PlanRequest& request);
bool read_value(const Field& field, PlanRequest& request, const MemberRule& rule);

}  // namespace copyplan
