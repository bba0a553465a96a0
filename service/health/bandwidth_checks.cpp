// The device's rate against its own past, against others of its model, and while they all copy.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

struct Comparison {
  Direction direction = Direction::h2d;
  double rate = 0;
  double reference = 0;
  std::string whose;  // Such as "cuda:1".
  double share() const { return rate / reference; }
};

Finding grade_rates(Check check, const Device& device, const std::vector<Comparison>& comparisons) {
  const Comparison& worst = *std::ranges::min_element(comparisons, {}, &Comparison::share);
  Finding finding{check, Grade::pass, fmt::format("at {:.0f}% of {}", 100 * worst.share(), worst.whose)};
  for (const Comparison& each : comparisons) {
    finding.evidence.push_back(fmt::format("{}: {} against {}",
                                           each.direction == Direction::h2d ? "Up" : "Down",
                                           format_rate(each.rate), format_rate(each.reference)));
  }
  if (worst.share() >= sound_share) return finding;

  // Without a link of its own, a device's rate follows whatever else the host is doing.
  if (device.kind != DeviceKind::gpu) {
    finding.grade = Grade::warn;
    finding.fix = "It shares the host's memory with every other job: check the load and the power mode.";
    return finding;
  }
  finding.grade = worst.share() < fail_below_share ? Grade::fail : Grade::warn;
  finding.fix =
      "If the link passes, look at what lies behind it: the PCIe switch's uplink (lspci -tv), traffic from "
      "other devices on that switch, the IOMMU's mode, and missing memory channels.";
  return finding;
}

bool are_siblings(const Device& a, const Device& b, const HostFacts& host) {
  // A card in a narrower slot is slower by design, and the link check says so.
  return a.id != b.id && same_model(a, b) && a.fingerprint.link == b.fingerprint.link &&
         host.pci_of(a).port == host.pci_of(b).port;
}

}  // namespace

Finding check_bandwidth_history(const CheckedDevice& subject) {
  const Readings* readings = subject.readings();
  if (!readings) return {Check::bandwidth_history, Grade::unknown, "it has not been measured"};

  // Stored readings are the history's newest entry, which must not be compared with itself.
  std::span<const HistoryEntry> past = subject.record->history;
  if (!subject.fresh() && !past.empty()) past = past.subspan(1);

  std::vector<Comparison> comparisons;
  for (const Direction direction : both_directions) {
    const auto past_best = best_rate(subject.device(), past, *readings, direction);
    if (!past_best || rate_of(*readings, direction) == 0) continue;
    comparisons.push_back({direction, rate_of(*readings, direction), past_best->bytes_per_second,
                           past_best->probes == 1
                               ? "its rate in one earlier probe"
                               : fmt::format("its best rate in {} earlier probes", past_best->probes)});
  }
  if (comparisons.empty())
    return {Check::bandwidth_history, Grade::unknown, "no earlier probe to compare with"};
  return grade_rates(Check::bandwidth_history, subject.device(), comparisons);
}

Finding check_bandwidth_siblings(const CheckedDevice& subject, std::span<const CheckedDevice> all,
                                 const HostFacts& host) {
  const Readings* readings = subject.readings();
  if (!readings) return {Check::bandwidth_siblings, Grade::unknown, "it has not been measured"};

  // The fastest is the yardstick, so that a host on which most links have degraded does not pass.
  std::vector<Comparison> comparisons;
  for (const Direction direction : both_directions) {
    Comparison fastest{direction, rate_of(*readings, direction)};
    for (const CheckedDevice& other : all) {
      const Readings* theirs = other.readings();
      if (!theirs || !are_siblings(subject.device(), other.device(), host) ||
          !comparable(*readings, *theirs) || rate_of(*theirs, direction) <= fastest.reference) {
        continue;
      }
      fastest.reference = rate_of(*theirs, direction);
      fastest.whose = label_of(other.device()) + ", the fastest other of its model";
    }
    if (fastest.rate > 0 && fastest.reference > 0) comparisons.push_back(fastest);
  }
  if (comparisons.empty()) {
    return {Check::bandwidth_siblings, Grade::unknown,
            "no other device of its model, in a like slot, to compare with"};
  }
  return grade_rates(Check::bandwidth_siblings, subject.device(), comparisons);
}

Finding check_shared_link(const CheckedDevice& subject) {
  const Readings* readings = subject.readings();
  if (readings && !readings->shared && subject.profile() && !subject.record->foreign())
    readings = &subject.profile()->readings;
  if (!readings || !readings->shared)
    return {Check::shared_link, Grade::unknown, "the GPUs have not been measured all at once"};

  const SharedLink& shared = *readings->shared;
  const double kept = std::min(shared.kept_share(Direction::h2d), shared.kept_share(Direction::d2h));
  const std::string while_what =
      shared.others.size() == 1
          ? fmt::format("{}{} copies too", shared.others[0], shared.one_card ? ", the same card," : "")
          : fmt::format("the other {} GPUs copy too", shared.others.size());
  Finding finding{Check::shared_link, Grade::pass,
                  fmt::format("it keeps {:.0f}% of its rate while {}", 100 * kept, while_what)};
  for (const Direction way : both_directions) {
    finding.evidence.push_back(fmt::format("{}: {} against {} alone", way == Direction::h2d ? "Up" : "Down",
                                           format_rate(shared.bytes, shared.together(way)),
                                           format_rate(shared.bytes, shared.alone(way))));
  }
  // Many sound boards put two GPUs behind one switch, so only a reference can tell that this is a fault.
  if (kept >= sound_share || shared.one_card) return finding;
  finding.grade = Grade::warn;
  finding.fix =
      "Where pairs of GPUs lose half, each pair has one switch (lspci -tv): spread a job's GPUs over the "
      "switches. Where all GPUs of a NUMA node lose alike, check that node's memory channels.";
  return finding;
}

}  // namespace copyplan
