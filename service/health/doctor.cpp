
#include <algorithm>

#include "service/health/checks.hpp"

namespace copyplan {
namespace {

// Whether the finding rests on this attempt, as opposed to the stored profile.
bool rests_on_spot_check(const Finding& finding, const CheckedDevice& subject) {
  if (finding.check == Check::device) return subject.spot.result != SpotCheck::Result::skipped;
  return subject.fresh() && finding.check != Check::implicit_transfers;
}

void confirm_or_downgrade(Finding& first, const Finding& second) {
  if (second.grade == Grade::fail) {
    first.confirmed = true;
    first.evidence.push_back("Confirmed by measuring again: " + second.summary);
  } else {
    first.grade = Grade::warn;
    first.evidence.push_back("It did not fail when measured again: " + second.summary);
  }
}

// A probe has taken many samples, and whoever states an expectation wants an answer of a busy device too.
void confirm_by_stored_probe(Finding& finding, const CheckedDevice& subject) {
  const bool expectation = finding.check == Check::min_bandwidth || finding.check == Check::reference;
  if (!expectation || finding.grade != Grade::fail || subject.fresh()) return;
  finding.confirmed = subject.profile()->disturbance.empty();
  if (!finding.confirmed) finding.evidence.emplace_back("Not confirmed, as that probe was disturbed.");
}

// One pass of measurements. All devices copy at once when the first of them has been measured alone.
class MeasurementPass {
 public:
  explicit MeasurementPass(const DoctorInput& input) : input_{input} {}

  CheckedDevice measure(const DeviceRecord& record) {
    CheckedDevice subject{&record, input_.measure(record)};
    if (!subject.fresh() || !input_.measure_at_once) return subject;
    if (!shared_) shared_ = input_.measure_at_once();
    if (const auto found = shared_->find(subject.device().id); found != shared_->end())
      subject.spot.readings.shared = found->second;
    return subject;
  }

 private:
  const DoctorInput& input_;
  std::optional<std::map<std::string, SharedLink>> shared_;
};

class Examination {
 public:
  explicit Examination(const DoctorInput& input) : input_{input}, host_{input.read_host()}, second_{input} {
    MeasurementPass first{input};
    for (const DeviceRecord& record : input.records) {
      subjects_.push_back(input.measure && wanted(record.status.device)
                              ? first.measure(record)
                              : CheckedDevice{&record, {.reason = "measuring was turned off"}});
    }
  }

  std::vector<Finding> findings() {
    std::vector<Finding> all;
    for (const CheckedDevice& subject : subjects_) {
      if (!wanted(subject.device())) continue;
      const std::vector<Finding> own = examine_device(subject);
      all.insert(all.end(), own.begin(), own.end());
    }
    if (subjects_.empty()) all.push_back({Check::device, Grade::unknown, "no device was found"});
    add_counts(all);
    all.push_back(check_memlock(host_, subjects_));
    all.push_back(check_huge_pages(host_));
    all.push_back(check_opencl_registration(host_));
    return all;
  }

 private:
  bool wanted(const Device& device) const {
    return input_.only_device_id.empty() || input_.only_device_id == device.id;
  }

  void add_expectations(std::vector<Finding>& findings, const CheckedDevice& subject) const {
    const Device& device = subject.device();
    const bool named = !input_.only_device_id.empty();
    if (input_.min_bytes_per_second && (named || std::ranges::count(judged_, device) > 0))
      findings.push_back(check_min_bandwidth(subject, *input_.min_bytes_per_second));
    if (input_.reference.empty() || (!named && std::ranges::count(judged_, device.kind, &Device::kind) == 0))
      return;
    if (std::optional<Finding> finding = check_reference(subject, input_.reference)) {
      findings.push_back(std::move(*finding));
    } else if (named) {
      findings.push_back({Check::reference, Grade::unknown, "the reference has no device like it"});
    }
  }

  std::vector<Finding> run_device_checks(const CheckedDevice& subject, const HostFacts& host) const {
    std::vector findings{check_device(subject, host), check_link(subject, host),
                         check_bandwidth_history(subject),
                         check_bandwidth_siblings(subject, subjects_, host)};
    add_expectations(findings, subject);
    // A lone card shares its link only with itself, which is said where it was measured.
    if (Finding shared = check_shared_link(subject);
        shared.grade != Grade::unknown || (judged_.size() > 1 && subject.device().kind == DeviceKind::gpu)) {
      findings.push_back(std::move(shared));
    }
    findings.push_back(check_numa(subject, host));
    findings.push_back(check_overlap(subject));
    if (traits(subject.device().api).has_implicit_transfers)
      findings.push_back(check_implicit_transfers(subject));
    findings.push_back(check_profile(subject));
    findings.push_back(check_strategies(subject));
    return findings;
  }

  std::vector<Finding> examine_device(const CheckedDevice& subject) {
    std::vector<Finding> findings = run_device_checks(subject, host_);
    const auto suspect = [&](const Finding& finding) {
      return finding.grade == Grade::fail && rests_on_spot_check(finding, subject);
    };
    if (std::ranges::any_of(findings, suspect)) {
      const HostFacts host_again = input_.read_host();
      const CheckedDevice again = second_.measure(*subject.record);
      const std::vector<Finding> second = run_device_checks(again, host_again);
      for (Finding& first : findings) {
        if (!suspect(first)) continue;
        const auto repeat = std::ranges::find(second, first.check, &Finding::check);
        if (rests_on_spot_check(*repeat, again)) {
          confirm_or_downgrade(first, *repeat);
        } else {
          first.evidence.push_back("Not confirmed, as it could not be measured again: " + again.spot.reason);
        }
      }
    }
    for (Finding& finding : findings) {
      confirm_by_stored_probe(finding, subject);
      finding.device_id = subject.device().id;
    }
    return findings;
  }

  std::vector<Finding> count_devices() const {
    const bool by_reference = !input_.reference.empty() && input_.only_device_id.empty();
    if (!input_.expected_gpus && !by_reference && !(input_.min_bytes_per_second && devices_.empty()))
      return {};
    const std::vector<Device> present = input_.list_devices ? input_.list_devices() : devices_;
    std::vector<Finding> findings;
    if (input_.expected_gpus) findings.push_back(check_gpu_count(present, *input_.expected_gpus));
    if (by_reference) findings.push_back(check_reference_models(present, input_.reference));
    if (input_.min_bytes_per_second && devices_.empty()) {
      findings.push_back({Check::min_bandwidth, present.empty() ? Grade::fail : Grade::unknown,
                          "there is no device to measure"});
    }
    return findings;
  }

  void add_counts(std::vector<Finding>& all) const {
    std::vector<Finding> first = count_devices();
    if (std::ranges::count(first, Grade::fail, &Finding::grade) > 0) {
      const std::vector<Finding> second = count_devices();
      for (std::size_t i = 0; i < first.size(); ++i) {
        if (first[i].grade != Grade::fail) continue;
        first[i].confirmed = second[i].grade == Grade::fail;
        if (!first[i].confirmed) confirm_or_downgrade(first[i], second[i]);
      }
    }
    all.insert(all.end(), first.begin(), first.end());
  }

  const DoctorInput& input_;
  HostFacts host_;  // From before any load, so that it shows the links as they idle.
  MeasurementPass second_;
  std::vector<Device> devices_ = devices_of(input_.records);
  std::vector<Device> judged_ = judged_devices(devices_);
  std::vector<CheckedDevice> subjects_;
};

}  // namespace

std::vector<Finding> examine(const DoctorInput& input) { return Examination{input}.findings(); }

}  // namespace copyplan
