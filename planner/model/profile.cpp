#include "planner/model/profile.hpp"

namespace copyplan {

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
         request.goal == Goal::time && request.direction != Direction::duplex && !request.rows &&
         !request.pieces && !request.gpu_passes && !request.cpu_passes && !request.compute;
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

}  // namespace copyplan
