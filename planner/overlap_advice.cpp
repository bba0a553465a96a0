#include "planner/plan_notes.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

// Below this share, a second stream is not worth its trouble; and two shares this far apart really differ.
constexpr double useful_share = 0.25;

// By then the first and last chunks, which nothing hides, are under 2% of the whole.
constexpr double most_chunks = 64;

// To the copy engine all page-locked memory is alike, and the staging engine treats all memory alike.
bool reads_locked_memory(Strategy strategy) {
  return strategy.allocation != Allocation::pageable && !uses_staging(strategy);
}

std::string obstacle_for(const Cost& best) {
  const Strategy strategy = best.candidate.choice.strategy;
  if (traits(strategy).needs_kernel) {
    return fmt::format("{} moves the data inside a kernel, so there is no copy to run beside one",
                       name_of(strategy));
  }
  for (const Leg& leg : best.setting->legs) {
    if (leg.overlap == nullptr)
      return "the profile has no measurement of such a copy beside a kernel: re-probe";
  }
  const Overlap& measured = *best.setting->legs.front().overlap;
  return fmt::format("{} and a kernel took turns on this device: {} and {} alone, {} together",
                     name_of(measured.strategy), format_time(measured.copy_alone),
                     format_time(measured.partner_alone), format_time(measured.together));
}

const Overlap* measured_overlap(const Readings& readings, const Overlap& like) {
  for (const Overlap& overlap : readings.overlaps) {
    const bool same_way = overlap.direction == like.direction || like.partner == Partner::opposite_copy;
    if (overlap.strategy == like.strategy && same_way && overlap.partner == like.partner &&
        overlap.profiling == like.profiling) {
      return &overlap;
    }
  }
  return nullptr;
}

}  // namespace

const Overlap* overlap_for(const Readings& readings, Strategy strategy, Direction direction) {
  if (traits(strategy).needs_kernel) return nullptr;
  const Overlap* nearest = nullptr;
  int best_likeness = -1;
  for (const Overlap& overlap : readings.overlaps) {
    const Strategy other = overlap.strategy;
    if (overlap.partner != Partner::kernel || overlap.profiling || overlap.direction != direction ||
        find_entry(other) == nullptr || reads_locked_memory(other) != reads_locked_memory(strategy) ||
        (uses_staging(other) && !uses_staging(strategy))) {
      continue;
    }
    // The staging engine sends contiguous chunks, whatever the payload's shape.
    const bool same_shape =
        (other.transfer == Transfer::rect) == (traits(strategy).shaped() && !uses_staging(strategy));
    const int likeness = (other == strategy ? 8 : 0) + (uses_staging(other) ? 4 : 0) + (same_shape ? 2 : 0) +
                         (other.allocation == strategy.allocation ? 1 : 0);
    if (likeness > best_likeness) {
      best_likeness = likeness;
      nearest = &overlap;
    }
  }
  return nearest;
}

const Overlap* opposite_copies_in(const Readings& readings) {
  return measured_overlap(readings, {.strategy = pinned_copy, .partner = Partner::opposite_copy});
}

OverlapAdvice advise_overlap(const Cost& best, const PlanRequest& request, Seconds call_overhead) {
  const CostedChoice& candidate = best.candidate;
  const Seconds compute = request.compute.value_or(Seconds{});
  OverlapAdvice advice{.hidden = candidate.hidden,
                       .total = compute + candidate.timing.seconds - candidate.hidden};
  if (compute == Seconds{}) return advice;
  if (candidate.hidden < useful_share * std::min(candidate.transfer, compute)) {
    advice.obstacle = obstacle_for(best);
    if (candidate.hidden == Seconds{}) return advice;
  }
  advice.streams = 1 + static_cast<int>(best.setting->legs.size());
  // In n chunks, 1/n of the hidden time stays exposed and n calls are paid for. The sum is least at this
  // root.
  if (call_overhead > Seconds{}) {
    advice.chunks = static_cast<int>(
        std::clamp(std::round(std::sqrt(candidate.hidden / call_overhead)), 1.0, most_chunks));
  }
  return advice;
}

std::vector<std::string> overlap_notes(const Readings& readings, Direction direction) {
  std::vector<std::string> notes;
  const auto share = [](const Overlap* overlap) { return format_percent(overlap->hidden_share()); };
  const Direction way = legs_of(direction).back();
  if (const Overlap* plain = measured_overlap(readings, {pinned_copy, way})) {
    const auto compare = [&](const Overlap* other, std::string_view subject) {
      if (other == nullptr) return;
      const bool loses = other->hidden_share() < plain->hidden_share() - useful_share;
      const char* likewise =
          other->hidden_share() < useful_share ? "has no overlap either" : "keeps the overlap";
      notes.push_back(fmt::format("{} {}: {} of a pinned copy hides behind a kernel, against {} otherwise.",
                                  subject, loses ? "loses overlap" : likewise, share(other), share(plain)));
    };
    compare(measured_overlap(readings, {pinned_copy, way, Partner::kernel, true}),
            "A queue with CL_QUEUE_PROFILING_ENABLE");
    compare(measured_overlap(readings, {{Allocation::pinned, Transfer::rect}, way}), "Copying a rectangle");
  }
  if (const Overlap* both = measured_overlap(readings, {pinned_copy, way, Partner::opposite_copy})) {
    notes.push_back(
        fmt::format("An upload and a download from pinned memory {}: {} of the shorter is hidden.",
                    both->hidden_share() < useful_share ? "take turns" : "run at once", share(both)));
  }
  return notes;
}

}  // namespace copyplan
