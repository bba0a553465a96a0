#include "planner/model/profile.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

// A quick probe tries at most this many threads, so more CPUs would not improve it.
constexpr int most_threads_tried = 12;

int most_threads_in(const Profile& profile) {
  int most = 0;
  for (const Series& series : profile.series) most = std::max(most, series.key.threads);
  return most;
}

}  // namespace

const Curve* Profile::find(const SeriesKey& key) const {
  for (const Series& one : series) {
    if (one.key == key) return &one.curve;
  }
  return nullptr;
}

const Unavailable* Profile::why_unavailable(Strategy strategy) const {
  for (const Unavailable& one : unavailable) {
    if (one.strategy == strategy) return &one;
  }
  return nullptr;
}

bool has_warm_curves(const Profile& profile) {
  return std::ranges::any_of(profile.series,
                             [](const Series& one) { return one.key.memory == Memory::warm; });
}

bool needs_only_core(const PlanRequest& request) {
  return (request.memory == Memory::pageable || request.memory == Memory::pinned) &&
         request.goal == Goal::time && request.sync == Sync::each && request.direction != Direction::duplex &&
         !request.rows && !request.pieces && !request.gpu_passes && !request.cpu_passes && !request.compute;
}

std::optional<Bytes> cut_short_at(const Profile& profile) {
  const Curve* plain = profile.find({.strategy = pageable_copy, .direction = Direction::h2d});
  if (plain == nullptr || plain->covers(MiB)) return std::nullopt;
  return plain->points().back().bytes;
}

ServedProfile labelled(Profile profile) {
  ServedProfile served{std::move(profile)};
  if (const std::string& lender = served.profile.borrowed_from; !lender.empty()) {
    served.basis = Basis::borrowed;
    served.basis_reason = "borrowed from " + lender + ", a like device, after a spot check agreed";
  }
  return served;
}

std::string describe(const SeriesKey& key) {
  std::string text;
  if (moves_data(key.term)) {
    text = fmt::format("{} {}", name_of(key.strategy), name_of(key.direction));
    if (key.term == Term::copy_and_read) text += " and a read";
    if (key.term == Term::burst) text += " in a burst";
  } else {
    text = fmt::format("{} {}", name_of(key.term),
                       key.term == Term::warmup ? name_of(key.strategy) : name_of(key.strategy.allocation));
  }
  if (key.layout != Layout::contiguous) {
    text += fmt::format(", {}", name_of(key.layout));
    if (key.piece_bytes > 0) text += " of " + format_size(key.piece_bytes);
  }
  if (key.threads > 0) text += fmt::format(", {} thread{}", key.threads, key.threads == 1 ? "" : "s");
  if (key.memory != Memory::pageable) text += fmt::format(", {} memory", name_of(key.memory));
  if (key.passes > 0) text += fmt::format(", {} pass{}", key.passes, key.passes == 1 ? "" : "es");
  if (key.allocator != Allocator::driver) text += fmt::format(", {}", name_of(key.allocator));
  if (key.wait == Wait::block) text += ", blocking wait";
  return text;
}

std::string measured_with_too_few(const Profile& profile, int cpus, const Policy& policy) {
  // If the profile does not record its CPUs, assume one only when no series has more than one thread.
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
