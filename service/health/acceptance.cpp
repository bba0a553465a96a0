#include "service/health/checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/text.hpp"
#include "service/health/record.hpp"

namespace copyplan {
namespace {

constexpr const char* missing_gpu_fix =
    "Hold lspci against the driver's own list, and look for its errors in the kernel's log (dmesg). Check "
    "that "
    "CUDA_VISIBLE_DEVICES or a cgroup hides none from this process.";
constexpr const char* slow_gpu_fix =
    "Look at the link check first. If that passes, look at the PCIe switch's uplink (lspci -tv), the IOMMU's "
    "mode, and missing memory channels.";

std::vector<std::string> list_cards(std::span<const Device> cards) {
  std::vector<std::string> lines;
  for (const Device& card : cards) {
    lines.push_back(fmt::format("{}: {}{}{}", label_of(card), card.name,
                                card.pci_address.empty() ? "" : " at ", card.pci_address));
  }
  return lines;
}

std::size_t others_of(const Readings& readings) {
  return readings.shared ? readings.shared->others.size() : 0;
}

// The slots of one board may differ by design, so the device in the same place counts before the others.
double reference_rate(const Device& device, const Readings& own, const RateKind& kind,
                      std::span<const Profile> reference) {
  std::vector<double> rates;
  for (const Profile& other : reference) {
    const double rate = rate_of(other.readings, kind);
    const bool alike =
        kind.at_once ? others_of(own) == others_of(other.readings) : comparable(own, other.readings);
    if (!same_model(device, other.device) || !alike || rate == 0) continue;
    if (other.device.ordinal == device.ordinal) return rate;
    rates.push_back(rate);
  }
  return rates.empty() ? 0 : typical_sound_rate(std::move(rates));
}

}  // namespace

std::vector<Device> judged_devices(std::span<const Device> devices) {
  std::vector<Device> cards = gpu_cards(devices);
  if (cards.empty()) cards.assign(devices.begin(), devices.end());
  return cards;
}

Finding check_gpu_count(std::span<const Device> devices, int expected) {
  const std::vector<Device> cards = gpu_cards(devices);
  const auto count = std::ssize(cards);
  const std::string found = fmt::format("{} GPU{}", count, count == 1 ? "" : "s");
  if (count == expected)
    return {Check::gpu_count, Grade::pass, found + ", as expected", "", list_cards(cards)};
  return {Check::gpu_count, count < expected ? Grade::fail : Grade::warn,
          fmt::format("{}, where {} {} expected", found, expected, expected == 1 ? "is" : "are"),
          count < expected ? missing_gpu_fix : "", list_cards(cards)};
}

Finding check_min_bandwidth(const CheckedDevice& subject, double least_bytes_per_second) {
  const Readings* readings = subject.readings();
  const double up = readings ? rate_of(*readings, Direction::h2d) : 0;
  const double down = readings ? rate_of(*readings, Direction::d2h) : 0;
  if (std::min(up, down) == 0) return {Check::min_bandwidth, Grade::unknown, "it has not been measured"};
  const bool enough = std::min(up, down) >= least_bytes_per_second;
  return {Check::min_bandwidth, enough ? Grade::pass : Grade::fail,
          fmt::format("{} up and {} down, where {} is required", format_rate(up), format_rate(down),
                      format_rate(least_bytes_per_second)),
          enough ? "" : slow_gpu_fix};
}

Finding check_reference_models(std::span<const Device> devices, std::span<const Profile> reference) {
  std::vector<Device> theirs;
  theirs.reserve(reference.size());
  for (const Profile& profile : reference) theirs.push_back(profile.device);
  std::map<std::string, std::ptrdiff_t> wanted;
  for (const Device& device : judged_devices(theirs)) ++wanted[device.name];

  const std::vector<Device> own = judged_devices(devices);
  for (const auto& [name, count] : wanted) {
    const auto found = std::ranges::count(own, name, &Device::name);
    if (found >= count) continue;
    return {Check::reference, Grade::fail,
            fmt::format("{} of {}, where the reference has {}", found, name, count), missing_gpu_fix,
            list_cards(own)};
  }
  return {Check::reference, Grade::pass, "the node has every device that the reference has", "",
          list_cards(own)};
}

std::optional<Finding> check_reference(const CheckedDevice& subject, std::span<const Profile> reference) {
  const Device& device = subject.device();
  if (std::ranges::none_of(reference, [&](const Profile& other) { return same_model(device, other.device); }))
    return std::nullopt;
  const Readings* readings = subject.readings();
  if (!readings) return Finding{Check::reference, Grade::unknown, "it has not been measured"};

  Finding finding{Check::reference, Grade::unknown,
                  "the reference was measured from other memory, or at a far other size"};
  double least_share = 0;
  for (const RateKind& kind : rate_kinds) {
    const double own = rate_of(*readings, kind);
    const double theirs = reference_rate(device, *readings, kind, reference);
    if (own == 0 || theirs == 0) continue;
    finding.evidence.push_back(
        fmt::format("{} against {} {}", format_rate(own), format_rate(theirs), kind.words));
    if (least_share > 0 && own / theirs >= least_share) continue;
    least_share = own / theirs;
    finding.summary = fmt::format("at {:.0f}% of the reference ({})", 100 * least_share, kind.words);
    finding.grade = least_share < trailing_share(device.kind) ? Grade::fail : Grade::pass;
  }
  if (finding.grade == Grade::fail) finding.fix = slow_gpu_fix;
  return finding;
}

}  // namespace copyplan
