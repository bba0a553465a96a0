#include "health/doctor.hpp"

#include <algorithm>

namespace copyplan {
namespace {

std::vector<Finding> run_device_checks(const CheckedDevice& subject, std::span<const CheckedDevice> all,
                                       const HostFacts& host) {
  std::vector findings{check_device(subject, host),      check_link(subject, host),
                       check_bandwidth_history(subject), check_bandwidth_siblings(subject, all, host),
                       check_numa(subject, host),        check_overlap(subject)};
  if (traits(subject.device().api).has_implicit_transfers)
    findings.push_back(check_implicit_transfers(subject));
  findings.push_back(check_profile(subject));
  findings.push_back(check_strategies(subject));
  return findings;
}

// Whether the finding rests on this attempt, as opposed to the stored profile.
bool rests_on_spot_check(const Finding& finding, const CheckedDevice& subject) {
  if (finding.check == Check::device) return subject.spot.result != SpotCheck::Result::skipped;
  return subject.fresh() && finding.check != Check::implicit_transfers;
}

void confirm_or_downgrade(Finding& first, const Finding& second, const CheckedDevice& again) {
  if (!rests_on_spot_check(second, again)) {
    first.evidence.push_back("Not confirmed, as it could not be measured again: " + again.spot.reason);
  } else if (second.grade == Grade::fail) {
    first.confirmed = true;
    first.evidence.push_back("Confirmed by measuring again: " + second.summary);
  } else {
    first.grade = Grade::warn;
    first.evidence.push_back("It did not fail when measured again: " + second.summary);
  }
}

std::vector<Finding> examine_device(const CheckedDevice& subject, std::span<const CheckedDevice> all,
                                    const HostFacts& host, const DoctorInput& input) {
  std::vector<Finding> findings = run_device_checks(subject, all, host);
  const auto suspect = [&](const Finding& finding) {
    return finding.grade == Grade::fail && rests_on_spot_check(finding, subject);
  };
  if (std::any_of(findings.begin(), findings.end(), suspect)) {
    const HostFacts host_again = input.read_host();
    const CheckedDevice again{subject.record, input.measure(*subject.record)};
    const std::vector<Finding> second = run_device_checks(again, all, host_again);
    for (std::size_t i = 0; i < findings.size(); ++i) {
      if (suspect(findings[i])) confirm_or_downgrade(findings[i], second[i], again);
    }
  }
  for (Finding& finding : findings) finding.device_id = subject.device().id;
  return findings;
}

}  // namespace

std::vector<Finding> examine(const DoctorInput& input) {
  const auto wanted = [&](const DeviceRecord& record) {
    return input.only_device_id.empty() || input.only_device_id == record.status.device.id;
  };
  // Before any load, so that it shows the links as they idle.
  const HostFacts host = input.read_host();

  std::vector<CheckedDevice> subjects;
  for (const DeviceRecord& record : input.records) {
    const bool measuring = input.measure && wanted(record);
    subjects.push_back(
        {&record, measuring ? input.measure(record) : SpotCheck{.reason = "measuring was turned off"}});
  }

  std::vector<Finding> findings;
  for (const CheckedDevice& subject : subjects) {
    if (!wanted(*subject.record)) continue;
    const std::vector<Finding> own = examine_device(subject, subjects, host, input);
    findings.insert(findings.end(), own.begin(), own.end());
  }
  if (subjects.empty()) findings.push_back({Check::device, Grade::unknown, "no device was found"});
  findings.push_back(check_memlock(host, subjects));
  findings.push_back(check_huge_pages(host));
  findings.push_back(check_opencl_registration(host));
  return findings;
}

}  // namespace copyplan
