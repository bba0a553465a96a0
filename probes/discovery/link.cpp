#include "probes/discovery/link.hpp"

#include <algorithm>
#include <cstdlib>

namespace copyplan {
namespace {

// From text such as "16.0 GT/s PCIe".
int generation_in(const std::string& speed) {
  constexpr std::array whole_transfers{2, 5, 8, 16, 32, 64, 128};
  const auto* found = std::find(whole_transfers.begin(), whole_transfers.end(), std::atoi(speed.c_str()));
  return found == whole_transfers.end() ? 0 : static_cast<int>(found - whole_transfers.begin()) + 1;
}

// A link that is down, or hidden by a hypervisor, shows 0, 63 or 255 lanes.
int lanes_in(const std::string& width) {
  const int lanes = std::atoi(width.c_str());
  return lanes > 32 ? 0 : lanes;
}

int lower_known(int own, int port) { return port > 0 ? std::min(own, port) : own; }

}  // namespace

LinkState link_in_sysfs(const Topology& host, const std::string& pci_address) {
  if (pci_address.empty()) return {};
  const auto line = [&](const char* name) {
    return host.line_of("/sys/bus/pci/devices/" + pci_address + name);
  };
  return {generation_in(line("/current_link_speed")), lanes_in(line("/current_link_width")),
          lower_known(generation_in(line("/max_link_speed")), generation_in(line("/../max_link_speed"))),
          lower_known(lanes_in(line("/max_link_width")), lanes_in(line("/../max_link_width")))};
}

}  // namespace copyplan
