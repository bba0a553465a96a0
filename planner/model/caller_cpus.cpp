#include "planner/model/caller_cpus.hpp"

#include <algorithm>

#include <fmt/core.h>

namespace copyplan {
namespace {

// A quick probe tries no more, so it could not use more CPUs either.
constexpr int most_threads_tried = 12;

int most_threads_in(const Profile& profile) {
  int most = 0;
  for (const Series& series : profile.series) most = std::max(most, series.key.threads);
  return most;
}

}  // namespace

std::string measured_with_too_few(const Profile& profile, int cpus, const Policy& policy) {
  // A profile that does not say is suspected only if it has nothing but single threads.
  const int had = profile.cpus == 0 && most_threads_in(profile) == 1 ? 1 : profile.cpus;
  const int useful = std::min({cpus, most_threads_tried, policy.max_threads.value_or(cpus)});
  if (had == 0 || useful <= had) return {};
  return fmt::format("it was measured with {} CPU{}, and this process may use {}", had, had == 1 ? "" : "s",
                     cpus);
}

std::shared_ptr<const ServedProfile> fit_to_caller(std::shared_ptr<const ServedProfile> served, int cpus,
                                                   bool may_be_stale) {
  const std::string too_few = may_be_stale && served->basis == Basis::measured
                                  ? measured_with_too_few(served->profile, cpus, served->policy)
                                  : "";
  const int measured = most_threads_in(served->profile);
  const bool too_many = std::min(measured, served->policy.max_threads.value_or(measured)) > cpus;
  if (too_few.empty() && !too_many) return served;
  auto fitted = std::make_shared<ServedProfile>(*served);
  if (too_many) {
    fitted->policy.max_threads = cpus;
    fitted->limited_by_cpus = true;
  }
  if (!too_few.empty()) {
    fitted->basis = Basis::stale;
    fitted->basis_reason = too_few;
  }
  return fitted;
}

}  // namespace copyplan
