#include "store/records.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace copyplan {
namespace {

template <class Number>
bool cap_raised(const std::optional<Number>& before, const std::optional<Number>& now) {
  return before && (!now || *now > *before);
}

bool allows_more(const Policy& before, const Policy& now) {
  return cap_raised(before.max_threads, now.max_threads) || cap_raised(before.pin_budget, now.pin_budget) ||
         std::ranges::any_of(before.forbidden, [&](Strategy strategy) {
           return std::ranges::count(now.forbidden, strategy) == 0;
         });
}

// Such a profile would never age. Hosts that share a database may differ by a few minutes.
std::string future_date(const Profile& profile) {
  if (profile.measured_at <= timestamp_now() + std::chrono::minutes{10}) return {};
  return "it is dated " + format_timestamp(profile.measured_at) + ", which is in the future";
}

}  // namespace

ServedProfile serve(const StoredDevice& device, const StoredProfile& record) {
  ServedProfile served = labelled(*record.profile);
  served.policy = device.policy;
  // The fingerprint stays the measured one, so that an export cannot pass a stale profile off as fresh.
  served.profile.device = device.device;
  served.profile.device.fingerprint = record.profile->device.fingerprint;

  std::string change = describe_change(record.valid_for, device.device.fingerprint);
  if (change.empty()) change = record.drift;
  if (change.empty()) change = future_date(*record.profile);
  if (change.empty() && allows_more(record.probed_under, device.policy)) {
    change = "the configuration now allows more than was measured";
  }
  if (!change.empty()) {
    const std::string origin = record.imported.empty() ? served.basis_reason : record.imported;
    served.basis = Basis::stale;
    served.basis_reason = origin.empty() ? change : change + "; " + origin;
  } else if (!record.imported.empty()) {
    served.basis = Basis::imported;
    served.basis_reason = record.imported;
  }
  return served;
}

bool needs_probe(const ServedProfile* served, bool core_suffices) {
  if (served == nullptr || served->basis == Basis::stale) return true;
  return served->basis == Basis::measured && served->profile.core_only && !core_suffices;
}

}  // namespace copyplan
