// Whether the advice that is being served can be trusted.
#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "service/health/checks.hpp"

namespace copyplan {
namespace {

std::string origin_of(const Profile& profile) {
  return fmt::format("{} probe of {}{}", name_of(profile.effort), format_timestamp(profile.measured_at),
                     profile.borrowed_from.empty() ? "" : ", borrowed from " + profile.borrowed_from);
}

// Empty if there is no reason for doubt.
std::string doubt_about_profile(const CheckedDevice& subject) {
  const DeviceRecord& record = *subject.record;
  if (!record.served) return "it has no profile";
  const Profile& profile = record.served->profile;
  const std::string& reason = record.served->basis_reason;
  if (record.served->basis == Basis::stale) return "stale: " + reason;
  if (record.foreign()) return "imported from other hardware: " + reason;
  if (!profile.disturbance.empty()) return "its probe was disturbed: " + profile.disturbance;
  if (record.status.state == DeviceState::failed)
    return "the last probe failed, and an earlier profile is served";
  constexpr double tolerance = 0.25;  // The daemon's default for probing again.
  const std::string drift = subject.fresh() ? rate_drift(profile, subject.spot.readings, tolerance) : "";
  return drift.empty() ? "" : "out of date: " + drift;
}

}  // namespace

Finding check_profile(const CheckedDevice& subject) {
  const DeviceStatus& status = subject.record->status;
  const Profile* profile = subject.profile();
  const std::string origin = profile ? origin_of(*profile) : "";
  const std::string doubt = doubt_about_profile(subject);
  if (doubt.empty() && subject.spot.result == SpotCheck::Result::absent) {
    return {Check::profile, Grade::unknown,
            fmt::format("a {}; the device is not here to compare it with", origin)};
  }
  if (doubt.empty()) return {Check::profile, Grade::pass, "current: a " + origin};

  Finding finding{
      Check::profile, Grade::warn, doubt,
      "Once the device is idle and sound, run: copyplan probe --device " + label_of(subject.device())};
  if (profile) finding.evidence.push_back(fmt::format("Advice comes from a {}.", origin));
  if (!status.reason.empty())
    finding.evidence.push_back(fmt::format("{}: {}", name_of(status.state), status.reason));
  return finding;
}

Finding check_strategies(const CheckedDevice& subject) {
  const Profile* profile = subject.profile();
  if (!profile) return {Check::strategies, Grade::unknown, "it has no profile"};

  Finding finding{Check::strategies, Grade::pass, "every strategy that the device offers ran"};
  const auto failed = std::ranges::count(profile->unavailable, true, &Unavailable::failed);
  for (const Unavailable& each : profile->unavailable) {
    finding.evidence.push_back(fmt::format("{} {}: {}", name_of(each.strategy),
                                           each.failed ? "failed" : "is not offered", each.reason));
  }
  if (failed > 0) {
    finding.grade = Grade::warn;
    finding.summary = fmt::format("{} {} failed in the probe, and will not be advised", failed,
                                  failed == 1 ? "strategy" : "strategies");
    finding.fix = "Mend the cause, then run: copyplan probe --device " + label_of(subject.device());
  }

  // Readings are taken from pinned memory whenever there is any to be had.
  const Unavailable* pinning = profile->why_unavailable(pinned_copy);
  const bool should_pin = pinning ? pinning->failed : profile->readings.strategy == pinned_copy;
  const Policy& policy = subject.record->served->policy;
  const bool may_pin = !policy.pin_budget && !policy.forbids(pinned_copy);
  const Readings* readings = subject.readings();
  if (should_pin && may_pin && readings && !traits(readings->strategy).page_locked) {
    finding.grade = Grade::fail;
    finding.summary = "the device should be able to use pinned memory, and cannot";
    finding.fix = "Check the memlock limit, the host's free memory, and the kernel's log for IOMMU errors.";
  }
  return finding;
}

}  // namespace copyplan
