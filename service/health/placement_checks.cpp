// Where the device sits: on the bus, on its link, and among the NUMA nodes.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

std::string spell_link(LinkSpeed link) { return link_text(link.generation, link.width); }

// Bytes per second on the wire, by the PCIe specifications. No payload rate can exceed it.
double wire_rate(LinkSpeed link) {
  constexpr std::array per_lane{0.25e9, 0.5e9, 1e9, 2e9, 4e9, 8e9, 16e9};
  return per_lane[std::min<std::size_t>(link.generation, per_lane.size()) - 1] * link.width;
}

LinkSpeed slower_of(LinkSpeed a, LinkSpeed b) {
  return {std::min(a.generation, b.generation), std::min(a.width, b.width)};
}

// A driver's maximum may already be that of the slot, which would hide that the card can do more.
LinkSpeed most_of_card(const LinkState& link, const PciFacts& pci) {
  const LinkSpeed reported{link.max_generation, link.max_width};
  return !reported.known() || slower_of(pci.card, pci.port) == reported ? pci.card : reported;
}

Finding grade_link(LinkSpeed loaded, LinkSpeed most, LinkSpeed port, const std::string& address) {
  if (loaded.reaches(most))
    return {Check::link, Grade::pass, spell_link(loaded) + " under load, its maximum"};

  // A hypervisor's made-up port may claim less than the link is seen to do.
  const bool port_counts = port.known() && port.reaches(loaded);
  const LinkSpeed reachable = port_counts ? slower_of(most, port) : most;
  if (loaded.reaches(reachable)) {
    return {
        Check::link, Grade::warn,
        fmt::format("{} under load is all that the slot offers; the device can do {}", spell_link(loaded),
                    spell_link(most)),
        "Move the card to a faster slot if the host has one, or check the slot's speed and bifurcation in "
        "the firmware."};
  }
  return {
      Check::link, Grade::fail,
      fmt::format("{} under load, where it should reach {}", spell_link(loaded), spell_link(reachable)),
      fmt::format("Drain the node and look at LnkSta and the error counters (lspci -vv{}). Power-cycle to "
                  "retrain the link; if it stays down, reseat the card and its riser.",
                  address.empty() ? "" : " -s " + address)};
}

Finding link_without_load(const PciFacts& pci) {
  if (!pci.now.known() || !pci.card.known()) {
    return {Check::link, Grade::unknown, "neither the driver nor sysfs reports the link"};
  }
  if (pci.now.reaches(pci.card)) return {Check::link, Grade::pass, spell_link(pci.now) + " now, its maximum"};
  return {Check::link, Grade::unknown,
          fmt::format("{} of {} now, and not seen under load: an idle link slows down to save power",
                      spell_link(pci.now), spell_link(pci.card))};
}

bool holds_node(const std::vector<int>& nodes, int node) { return std::ranges::count(nodes, node) > 0; }

// The far node's time over the near node's. Zero if it was not measured.
double far_penalty(const Readings* readings) {
  if (!readings || readings->far_node < 0 || readings->upload <= Seconds{}) return 0;
  return readings->far_upload / readings->upload;
}

Finding grade_far_node(const CheckedDevice& subject, const Readings& readings, const HostFacts& host) {
  // Well outside the 5% by which pinned times move between runs.
  constexpr double notable_penalty = 1.2;
  const int node = subject.device().numa_node;
  const double penalty = far_penalty(&readings);
  Finding finding{Check::numa, Grade::pass,
                  fmt::format("on node {}; uploads from node {} take {} as long", node, readings.far_node,
                              format_ratio(penalty))};
  finding.evidence = {fmt::format("{} from node {}, {} from node {}",
                                  format_rate(readings.bytes, readings.upload), node,
                                  format_rate(readings.bytes, readings.far_upload), readings.far_node)};
  if (penalty < notable_penalty) return finding;

  finding.grade = Grade::warn;
  finding.fix =
      fmt::format("Run its jobs on its node: numactl --cpunodebind={0} --membind={0} COMMAND", node);
  if (!host.allowed_nodes.empty() && !holds_node(host.allowed_nodes, node)) {
    finding.grade = Grade::fail;
    finding.summary += fmt::format(", and this process may not use node {}'s memory", node);
    finding.fix = fmt::format(
        "Add node {} to the job's cpuset.mems: Cores= in Slurm's gres.conf, or the single-numa-node policy "
        "of the kubelet's topology manager.",
        node);
  }
  return finding;
}

}  // namespace

Finding check_device(const CheckedDevice& subject, const HostFacts& host) {
  const SpotCheck& spot = subject.spot;
  if (subject.fresh()) {
    return {Check::device, Grade::pass,
            fmt::format("measured now: {} up, {} down", format_rate(rate_of(spot.readings, Direction::h2d)),
                        format_rate(rate_of(spot.readings, Direction::d2h)))};
  }
  if (spot.result == SpotCheck::Result::failed) {
    return {Check::device, Grade::fail, "a test copy failed: " + spot.reason,
            "Look for driver errors in the kernel's log (dmesg), then reset the device or reboot."};
  }
  if (spot.result == SpotCheck::Result::absent && host.pci_of(subject.device()).missing) {
    return {
        Check::device, Grade::fail,
        fmt::format("{} is no longer on the PCI bus", subject.device().pci_address),
        "Check the kernel's log (dmesg), the card's power and its seating. If it was taken out on purpose, "
        "restart the service."};
  }
  Finding finding{Check::device, Grade::unknown, "not measured now: " + spot.reason};
  if (subject.readings()) {
    finding.evidence = {
        fmt::format("The checks below rest on the probe of {}, and no failure can be confirmed.",
                    format_timestamp(subject.profile()->measured_at))};
  }
  return finding;
}

Finding check_link(const CheckedDevice& subject, const HostFacts& host) {
  if (subject.device().kind != DeviceKind::gpu) {
    return {Check::link, Grade::unknown, "it shares the host's memory, so there is no link to read"};
  }
  const PciFacts pci = host.pci_of(subject.device());
  const Readings* readings = subject.readings();
  const LinkState link = readings ? readings->link : LinkState{};
  const LinkSpeed loaded{link.generation, link.width};
  const LinkSpeed most = most_of_card(link, pci);
  if (!readings || !loaded.known() || !most.known()) return link_without_load(pci);

  Finding finding = grade_link(loaded, most, pci.port, subject.device().pci_address);
  const double rate = std::max(rate_of(*readings, Direction::h2d), rate_of(*readings, Direction::d2h));
  if (finding.grade != Grade::pass && rate > wire_rate(loaded)) {
    return {Check::link, Grade::unknown,
            fmt::format("reported as {}, which could not carry the {} that was measured", spell_link(loaded),
                        format_rate(rate))};
  }
  if (finding.grade != Grade::pass) finding.evidence.push_back("It carried " + format_rate(rate) + ".");
  if (!subject.fresh() && pci.now.known() && finding.grade == Grade::pass && !pci.now.reaches(loaded)) {
    // Only a load can tell an idle link from one that has degraded since the probe.
    finding = link_without_load(pci);
    finding.evidence.push_back(fmt::format("It reached {} when it was probed.", spell_link(loaded)));
  } else if (pci.now.known() && !pci.now.reaches(loaded)) {
    finding.evidence.push_back(
        fmt::format("It idles at {} to save power, which is no fault.", spell_link(pci.now)));
  }
  return finding;
}

Finding check_numa(const CheckedDevice& subject, const HostFacts& host) {
  const int node = subject.device().numa_node;
  // A process that is confined to one node cannot measure the other, but the probe may have.
  const Readings* readings = subject.readings();
  if (far_penalty(readings) == 0 && subject.profile() && !subject.record->foreign())
    readings = &subject.profile()->readings;
  if (node >= 0 && far_penalty(readings) > 0) return grade_far_node(subject, *readings, host);

  if (host.numa_nodes.empty()) {
    return {Check::numa, Grade::unknown, "no far node was measured, and the host's nodes could not be read"};
  }
  if (node >= 0 && !holds_node(host.numa_nodes, node)) {
    return {Check::numa, Grade::warn,
            fmt::format("on node {}, which has no memory, so every copy is a far one", node),
            "Fit memory to that node's channels, or have the firmware make fewer nodes per socket."};
  }
  if (host.numa_nodes.size() == 1) return {Check::numa, Grade::pass, "the host has one NUMA node"};
  if (node >= 0) {
    return {Check::numa, Grade::unknown,
            fmt::format("on node {}; the far node's penalty was not measured", node)};
  }
  return {
      Check::numa, Grade::unknown,
      fmt::format("the host has {} NUMA nodes, and none is given as the device's", host.numa_nodes.size()),
      subject.device().kind == DeviceKind::gpu
          ? "Update the firmware, or give the virtual machine the host's topology."
          : ""};
}

}  // namespace copyplan
