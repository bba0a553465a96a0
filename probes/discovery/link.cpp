#include "probes/discovery/link.hpp"

#include <algorithm>
#include <cstdlib>

namespace copyplan {

LinkState link_in_sysfs(const Topology& host, const std::string& pci_address) {
  if (pci_address.empty()) return {};
  const auto number = [&](const std::string& name) {
    return std::atoi(host.line_of("/sys/bus/pci/devices/" + pci_address + name).c_str());
  };
  const auto most = [&](int (*meaning)(int), const std::string& name) {
    const int own = meaning(number("/" + name));
    const int port = meaning(number("/../" + name));
    return port > 0 ? std::min(own, port) : own;
  };
  return {pcie_generation(number("/current_link_speed")), pcie_lanes(number("/current_link_width")),
          most(pcie_generation, "max_link_speed"), most(pcie_lanes, "max_link_width")};
}

}  // namespace copyplan
