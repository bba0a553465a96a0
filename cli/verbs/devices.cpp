#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "formats/profile_json.hpp"

namespace copyplan::cli {
namespace {

void print_device(const Device& device, bool is_default) {
  print_line(title_of(device) + (is_default ? ", the default" : ""));
  Table table{{"", ""}};
  const auto add = [&table](const char* label, const std::string& value) {
    if (!value.empty()) table.add({label, value});
  };
  add("UUID", device.uuid);
  add("PCI address", device.pci_address);
  add("Link", device.fingerprint.link);
  add("NUMA node", device.numa_node < 0 ? "" : std::to_string(device.numa_node));
  add("Memory", format_size(device.memory_bytes));
  add("Driver", device.fingerprint.driver);
  table.print("  ");
  print_line();
}

int run_devices(const Arguments& arguments) {
  Source source{arguments};
  const Status status = source.discovered_status();
  std::vector<Device> devices;
  devices.reserve(status.devices.size());
  for (const DeviceStatus& entry : status.devices) devices.push_back(entry.device);
  const Device* preferred = devices.empty() ? nullptr : &devices[select_device(devices, {})];
  if (arguments.json()) {
    Json list = Json::array();
    for (const Device& device : devices) {
      list.push_back(device_to_json(device));
      list.back()["default"] = &device == preferred;
    }
    source.print_json({{"devices", std::move(list)}, {"problems", status.problems}});
    return 0;
  }
  for (const Device& device : devices) print_device(device, &device == preferred);
  if (devices.empty()) print_line("No CUDA or OpenCL device was found.");
  for (const std::string& problem : status.problems) print_wrapped("Note: ", problem);
  print_line("Read from " + source.describe());
  return 0;
}

}  // namespace

Verb devices_verb() {
  return {
      .name = "devices",
      .summary = "The CUDA and OpenCL devices that were found",
      .description =
          "Lists the devices, with the names that --device takes, and says why an API has none. A GPU "
          "that both CUDA and OpenCL drive is listed, and measured, once for each. It probes nothing.",
      .examples = {{"This host's devices", "copyplan devices"},
                   {"Those in an exported file", "copyplan devices --profile host.json --json"}},
      .run = run_devices,
  };
}

}  // namespace copyplan::cli
