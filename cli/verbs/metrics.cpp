#include "service/health/monitoring.hpp"

#include <algorithm>

#include "cli/host_checks.hpp"
#include "cli/render/output.hpp"
#include "service/inventory.hpp"

namespace copyplan::cli {
namespace {

int run_metrics(const Arguments& arguments) {
  if (arguments.json()) {
    throw Exception{Failure::bad_input,
                    "metrics prints Prometheus text; for JSON, see status, curves and doctor"};
  }
  Source source{arguments};
  const std::vector<DeviceRecord> records = read_records(source);
  Status status = source.service().status();
  if (source.kind() != SourceKind::daemon) status.started_at = {};
  status.devices.clear();
  for (const DeviceRecord& record : records) status.devices.push_back(record.status);

  // This machine's sysfs says nothing about the devices of a file.
  MetricsWriter writer{source.kind() == SourceKind::file ? "" : "/"};
  const auto record_of = [&](const DeviceStatus& wanted) {
    return *std::find_if(records.begin(), records.end(),
                         [&](const DeviceRecord& record) { return record.status == wanted; });
  };
  print_verbatim(writer.render(status, record_of, timestamp_now()));
  return 0;
}

}  // namespace

Verb metrics_verb() {
  return {"metrics",
          "Print bandwidth, crossovers and health for Prometheus",
          "Prints the text that the daemon's optional /metrics serves: bandwidth, latency, crossovers, the "
          "age of "
          "each profile, the checks' grades and the daemon's counters. It comes from the stored probes.",
          {},
          {{"For node_exporter's textfile collector", "copyplan metrics > copyplan.prom"}},
          run_metrics};
}

}  // namespace copyplan::cli
