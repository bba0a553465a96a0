#include "service/health/monitoring.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <iterator>

#include "base/text.hpp"
#include "planner/advisor.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

using Label = std::pair<std::string_view, std::string_view>;

// One metric's samples, which the format wants together under one heading.
class Family {
 public:
  Family(std::string_view name, std::string_view help) : name_{name}, help_{help} {}

  void add(double value, std::initializer_list<Label> labels = {}) { add_sample(value, {}, labels); }

  void add(const Device& device, double value, std::initializer_list<Label> labels = {}) {
    add_sample(value, {{"device", label_of(device)}, {"id", device.id}}, labels);
  }

  void write(std::string& out) const {
    if (samples_.empty()) return;
    fmt::format_to(std::back_inserter(out), "# HELP copyplan_{0} {1}\n# TYPE copyplan_{0} {2}\n{3}", name_,
                   help_, name_.ends_with("_total") ? "counter" : "gauge", samples_);
  }

 private:
  void add_sample(double value, std::initializer_list<Label> first, std::initializer_list<Label> rest) {
    if (!std::isfinite(value)) return;
    samples_.append("copyplan_").append(name_);
    char separator = '{';
    for (const auto& labels : {first, rest}) {
      for (const Label& label : labels) {
        samples_.append(1, std::exchange(separator, ',')).append(label.first).append("=\"");
        // One byte that is not UTF-8 would make Prometheus drop the whole scrape.
        for (const char c : printable(label.second)) {
          if (c == '\\' || c == '"') samples_ += '\\';
          samples_ += c;
        }
        samples_ += '"';
      }
    }
    fmt::format_to(std::back_inserter(samples_), "{} {}\n", separator == ',' ? "}" : "", value);
  }

  std::string_view name_;
  std::string_view help_;
  std::string samples_;
};

double epoch_seconds(Timestamp time) { return static_cast<double>(time.time_since_epoch().count()); }

void write_readings(std::string& out, std::span<const DeviceRecord> records) {
  Family rate{"bandwidth_bytes_per_second",
              "The rate of large copies in the last probe, from pinned memory where there is any."};
  Family best{"best_bandwidth_bytes_per_second", "The highest such rate in the device's stored probes."};
  Family generation{"link_generation", "The PCIe generation under load in the last probe, and the maximum."};
  Family width{"link_width_lanes", "The PCIe width under load in the last probe, and the maximum."};
  for (const DeviceRecord& record : records) {
    const Device& device = record.status.device;
    const Readings* readings = CheckedDevice{&record}.readings();
    if (!readings) continue;
    for (const Direction direction : both_directions) {
      const std::initializer_list<Label> labels{{"direction", name_of(direction)},
                                                {"strategy", name_of(readings->strategy)}};
      if (rate_of(*readings, direction) > 0)
        rate.add(device, std::round(rate_of(*readings, direction)), labels);
      if (const auto past_best = best_rate(device, record.history, *readings, direction)) {
        best.add(device, std::round(past_best->bytes_per_second), labels);
      }
    }
    const LinkState& link = readings->link;
    if (link.generation > 0) generation.add(device, link.generation, {{"at", "load"}});
    if (link.max_generation > 0) generation.add(device, link.max_generation, {{"at", "max"}});
    if (link.width > 0) width.add(device, link.width, {{"at", "load"}});
    if (link.max_width > 0) width.add(device, link.max_width, {{"at", "max"}});
  }
  for (const Family* family : {&rate, &best, &generation, &width}) family->write(out);
}

void write_strategies(std::string& out, std::span<const DeviceRecord> records) {
  Family peak{"strategy_peak_bytes_per_second", "A strategy's highest rate, its buffer being ready."};
  Family latency{"strategy_latency_seconds", "What a strategy's smallest copies take."};
  for (const DeviceRecord& record : records) {
    if (!record.served) continue;
    for (const CatalogueEntry& entry : catalogue()) {
      for (const Direction direction : both_directions) {
        const auto summary = summarise_strategy(record.served->profile, entry.strategy, direction);
        if (!summary) continue;
        const std::initializer_list<Label> labels{{"direction", name_of(direction)},
                                                  {"strategy", entry.name}};
        peak.add(record.status.device, std::round(summary->peak_bytes_per_second), labels);
        latency.add(record.status.device, summary->fixed_overhead.count(), labels);
      }
    }
  }
  peak.write(out);
  latency.write(out);
}

void write_crossovers(std::string& out, std::span<const DeviceRecord> records) {
  Family crossover{"crossover_bytes",
                   "The size from which a strategy first wins, for pageable memory used once."};
  for (const DeviceRecord& record : records) {
    if (!record.served) continue;
    for (const Direction direction : both_directions) {
      std::vector<Strategy> seen;
      for (const Range& range : winners(record.served, {.direction = direction})) {
        if (std::ranges::count(seen, range.strategy) > 0) continue;
        seen.push_back(range.strategy);
        crossover.add(record.status.device, static_cast<double>(range.from_bytes),
                      {{"direction", name_of(direction)}, {"strategy", name_of(range.strategy)}});
      }
    }
  }
  crossover.write(out);
}

void write_checks(std::string& out, std::span<const DeviceRecord> records, const HostFacts& host) {
  Family checks{"check_grade", "A doctor's check on the stored probes: 0 pass, 1 unknown, 2 warn, 3 fail."};
  const std::vector<Finding> findings = examine({records, [&] { return host; }});
  for (const DeviceRecord& record : records) {
    for (const Finding& finding : findings) {
      // These two are about the present, which the status covers.
      if (finding.device_id != record.status.device.id || finding.check == Check::device ||
          finding.check == Check::profile) {
        continue;
      }
      checks.add(record.status.device, severity_of(finding.grade), {{"check", name_of(finding.check)}});
    }
  }
  checks.write(out);
}

// Leaves out the facts that hold only for this moment or this process, since the metrics are cached and
// describe the host for every job.
HostFacts lasting_facts(const std::string& root, std::span<const DeviceRecord> records) {
  if (root.empty()) return {};
  HostFacts host = read_host(root, devices_of(records));
  host.allowed_nodes.clear();
  for (PciFacts& pci : host.pci) pci.now = {};
  return host;
}

void write_devices(std::string& out, const Status& status, Timestamp now) {
  Family info{"device_info", "Always 1. Its labels describe the device."};
  Family state{"device_state", "1 for what the service is doing about the device, 0 for the other states."};
  Family failures{"device_probe_failures", "How many probes in a row have failed."};
  Family present{"profile_present", "1 if questions about the device can be answered."};
  Family stale{"profile_stale", "1 if the host has changed since the probe."};
  Family imported{"profile_imported", "1 if the profile was measured elsewhere."};
  Family age{"profile_age_seconds", "The time since the served profile was measured."};
  for (const DeviceStatus& each : status.devices) {
    const Device& device = each.device;
    info.add(device, 1,
             {{"api", name_of(device.api)},
              {"kind", name_of(device.kind)},
              {"model", device.name},
              {"uuid", device.uuid},
              {"pci_address", device.pci_address},
              {"driver", device.fingerprint.driver},
              {"link", device.fingerprint.link}});
    for (const std::string_view name : names_of(DeviceState{})) {
      state.add(device, name == name_of(each.state), {{"state", name}});
    }
    failures.add(device, each.failures);
    present.add(device, each.profile.has_value());
    if (!each.profile) continue;
    stale.add(device, each.profile->basis == Basis::stale);
    imported.add(device, each.profile->basis == Basis::imported || each.profile->basis == Basis::borrowed);
    age.add(device, epoch_seconds(now) - epoch_seconds(each.profile->measured_at));
  }
  for (const Family* family : {&info, &state, &failures, &present, &stale, &imported, &age})
    family->write(out);
}

void write_service(std::string& out, const Status& status) {
  const auto write = [&](std::string_view name, std::string_view help, auto value,
                         std::initializer_list<Label> labels = {}) {
    Family family{name, help};
    family.add(static_cast<double>(value), labels);
    family.write(out);
  };
  const Counters& counters = status.counters;
  write("build_info", "Always 1.", 1, {{"version", status.version}});
  write("devices", "How many devices the service has.", status.devices.size());
  write("storage_ok", "0 if profiles cannot be stored, and are held in memory alone.",
        status.storage_problem.empty());
  if (status.started_at == Timestamp{}) return;
  write("start_time_seconds", "When the service started, since the epoch.", epoch_seconds(status.started_at));
  write("requests_total", "Calls of any method.", counters.requests);
  write("plans_total", "Questions answered with a plan.", counters.plans);
  write("errors_total", "Calls answered with an error.", counters.errors);
  write("connections_total", "Connections accepted.", counters.connections);
  write("refused_connections_total", "Connections refused or dropped for going past a limit.",
        counters.refused_connections);
  write("probes_total", "Probes run.", counters.probes);
  write("failed_probes_total", "Probes that failed.", counters.failed_probes);
}

}  // namespace

std::string MetricsWriter::render(const Status& status, const RecordReader& read, Timestamp now) {
  decltype(generations_) generations;
  for (const DeviceStatus& each : status.devices) {
    if (each.profile) generations.emplace_back(each.device, each.profile->generation);
  }
  if (generations != generations_) {
    std::vector<DeviceRecord> records;
    for (const DeviceStatus& each : status.devices) {
      if (each.profile) records.push_back(read(each));
    }
    std::string text;
    write_readings(text, records);
    write_strategies(text, records);
    write_crossovers(text, records);
    write_checks(text, records, lasting_facts(host_root_, records));
    profile_text_ = std::move(text);
    generations_ = std::move(generations);
  }

  std::string out;
  write_service(out, status);
  write_devices(out, status, now);
  return out + profile_text_;
}

}  // namespace copyplan
