#include "probes/discovery/link.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/pci_slot.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan {

LinkState link_in_sysfs(const std::string& pci_address, const std::string& root) {
  if (pci_address.empty()) return {};
  const std::string card = card_end_of_slot(root + "/sys/bus/pci/devices/" + pci_address);
  const auto number = [&](const std::string& name) {
    return std::atoi(Topology{}.line_of(card + name).c_str());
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
