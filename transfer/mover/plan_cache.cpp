#include "transfer/mover/plan_cache.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "planner/model/extent.hpp"
#include "planner/model/staging_rules.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {
namespace {

constexpr Seconds trial_warmup{3e-3};

bool is_fresh(Direction direction, const CopyBlock& block) {
  return direction == Direction::d2h && block.size >= least_size_to_inspect &&
         looks_untouched({block.host, block.size});
}

// Keeps the top four bits, so that shapes within an eighth of each other share one answer.
Bytes roughly(Bytes value) {
  const int dropped = std::max(static_cast<int>(std::bit_width(value)) - 4, 0);
  return value >> dropped << dropped;
}

void exclude_where(PlanRequest& request, bool (*unwanted)(Strategy)) {
  for (const CatalogueEntry& entry : catalogue()) {
    if (unwanted(entry.strategy)) request.exclude.push_back(entry.strategy);
  }
}

bool is_registered(Strategy strategy) { return strategy.allocation == Allocation::registered; }

}  // namespace

CopyPlan plain_plan(const Payload& payload, Pinning pinning) {
  const Transfer shaped = std::holds_alternative<CopyRows>(payload) ? Transfer::rect : Transfer::loop;
  const Choice choice{{wholly_pinned(pinning) ? Allocation::pinned : Allocation::pageable,
                       std::holds_alternative<CopyBlock>(payload) ? Transfer::copy : shaped}};
  return {choice, choice, choice};
}

PlanCache::PlanCache(std::shared_ptr<const ServedProfile> served, const Device& device, int threads,
                     MoverOptions options)
    : served_{std::move(served)},
      threads_{threads},
      kind_{device.kind},
      options_{std::move(options)},
      api_{device.api},
      upload_{prepare(Direction::h2d, Memory::pageable)},
      download_{prepare(Direction::d2h, Memory::pageable)},
      fresh_download_{prepare(Direction::d2h, Memory::fresh)} {}

PlanRequest PlanCache::request_for(Direction direction, Memory memory) const {
  // Bouncing is chosen apart, by size alone.
  PlanRequest request{
      .direction = direction, .memory = memory, .threads = threads_, .exclude = {pageable_bounce}};
  // A copy must not wait for other streams, as it would to undo its registration.
  if (traits(api_).unpinning_waits) exclude_where(request, is_registered);
  request.goal = options_.goal;
  request.exclude.insert(request.exclude.end(), options_.limits.forbidden.begin(),
                         options_.limits.forbidden.end());
  if (options_.guest) {
    exclude_where(request,
                  [](Strategy strategy) { return is_registered(strategy) || traits(strategy).needs_kernel; });
  }
  return request;
}

PlanCache::Advisors PlanCache::prepare(Direction direction, Memory memory) const {
  Advisors advisors;
  if (!served_) return advisors;
  PlanRequest request = request_for(direction, memory);
  try {
    advisors.any.emplace(served_, request);
    request.exclude.push_back(pageable_staged);
    advisors.unstaged.emplace(served_, request);
    exclude_where(request, [](Strategy strategy) { return strategy != pageable_copy; });
    advisors.only_plain.emplace(served_, request);
  } catch (const Exception& error) {
    // Or else the policy forbids all that is left. The plain call always works.
    advisors.lacks_curves = !advisors.any && error.failure() == Failure::not_ready;
  }
  return advisors;
}

CopyPlan PlanCache::Advisors::plan(Bytes size) const {
  if (!any) return {.measured = !lacks_curves};
  const QuickAnswer best = any->choose(size);
  const QuickAnswer other = !uses_staging(best.choice.strategy) ? best
                            : unstaged                          ? unstaged->choose(size)
                                                                : QuickAnswer{};
  return {.best = best.choice,
          .without_ring = other.choice,
          .time = best.seconds,
          .time_without_ring = other.seconds,
          .plain_time = only_plain ? only_plain->choose(size).seconds : Seconds{},
          .warmup = best.warmup,
          .measured = true,
          .extrapolated = best.extrapolated};
}

// One thread stages no faster than the driver does, and a download needs one more. A device that works in the
// host's memory has no link to keep busy.
bool PlanCache::stages_on_trial(Direction direction) const {
  if (options_.forced) return may_stage();
  return may_stage() && options_.goal == Goal::time && kind_ == DeviceKind::gpu &&
         threads_ >= (direction == Direction::h2d ? 2 : 3);
}

// Settings that are safe on any host. The times are no prediction: they only say when setting up is worth
// trying, and give the mover's own measurements a unit.
CopyPlan PlanCache::trial_plan(Direction direction, Bytes size) const {
  if (!stages_on_trial(direction) || (size < least_staged_on_trial && !options_.forced)) return {};
  const int threads =
      static_cast<int>(std::clamp<Bytes>(size / (96 * KiB), 1, std::min(threads_, most_staging_threads)));
  Choice staged{pageable_staged, threads, first_guess_at_chunk(size, threads), Routine::streaming};
  // Demoting stores repay their slow first pass over the ring only in a long upload.
  if (direction == Direction::h2d && size >= 2 * default_ring_bytes && cpu_has(Routine::demoting))
    staged.routine = Routine::demoting;
  if (options_.forced) return {.best = staged};  // With no times, nothing is compared or has to be repaid.
  const Seconds plain{static_cast<double>(size) / 10e9};
  return {.best = staged,
          .time = plain / 2,
          .time_without_ring = plain,
          .plain_time = plain,
          .warmup = trial_warmup};
}

CopyPlan PlanCache::trial_plan_for_rows(Direction direction, const Payload& payload, Bytes size) const {
  CopyPlan plan = trial_plan(direction, size);
  if (plan.best.strategy != pageable_staged) return plain_plan(payload, Pinning::none);
  plan.plain = plan.without_ring = plain_plan(payload, Pinning::none).plain;
  return plan;
}

// Choosing any other way takes a wait for the stream and questions about the memory, even if the plain call
// is then made. They take less than a 1-byte copy, so that is what it must gain.
Bytes PlanCache::Advisors::first_gain() const {
  if (!any) return lacks_curves ? 0 : max_bytes;
  if (!only_plain) return 0;
  const Seconds least_gain = only_plain->choose(1).seconds;
  Bytes size = 1;
  while (size < max_bytes && only_plain->choose(size).seconds - any->choose(size).seconds < least_gain) {
    size += size / 16 + 1;
  }
  return size;
}

Bytes PlanCache::plain_below(Direction direction) const {
  if (options_.forced) return 0;
  if (!served_) return stages_on_trial(direction) ? least_staged_on_trial : max_bytes;
  if (direction == Direction::h2d) return upload_.first_gain();
  return std::min(download_.first_gain(), std::max(fresh_download_.first_gain(), least_size_to_inspect));
}

std::pair<Bytes, Bytes> PlanCache::bounced_sizes() const {
  if (!download_.only_plain) return {};
  PlanRequest request{.direction = Direction::d2h};
  exclude_where(request, [](Strategy strategy) { return strategy != pageable_bounce; });
  // The probe does not count the look at the caller's memory that comes first.
  constexpr double worthwhile = 0.92;
  std::pair<Bytes, Bytes> sizes;
  for (request.bytes = 1; request.bytes <= bounce_slot_bytes; request.bytes += request.bytes / 4 + 1) {
    const auto bounced = cost_candidates(*served_, request);
    if (!bounced.empty() &&
        bounced.front().timing.seconds < download_.only_plain->choose(request.bytes).seconds * worthwhile) {
      sizes = {sizes.first == 0 ? request.bytes : sizes.first, request.bytes + 1};
    } else if (sizes.first > 0 || bounced.empty()) {
      break;
    }
  }
  return sizes;
}

CopyPlan PlanCache::for_block(Direction direction, const CopyBlock& block) const {
  return for_size(direction, block.size, is_fresh(direction, block));
}

CopyPlan PlanCache::for_blocks(Direction direction, const CopyBlock& largest, Bytes size) const {
  CopyPlan plan = for_size(direction, size, is_fresh(direction, largest));
  plan.plain = plan.without_ring = {pageable_loop};
  plan.time_without_ring = plan.plain_time;
  if (plan.best.strategy != pageable_staged) plan.best = plan.plain;
  return plan;
}

CopyPlan PlanCache::for_nowait(const Payload& payload, Bytes size) const {
  CopyPlan plan = for_size(Direction::h2d, size, false);
  plan.plain = plan.without_ring = plain_plan(payload, Pinning::none).plain;
  if (plan.best.strategy != pageable_staged) plan.best = plan.plain;
  return plan;
}

// A profile knows only a kernel's way to pack, so the times are those of a trial.
CopyPlan PlanCache::for_small_blocks(std::size_t count, Bytes size) const {
  constexpr Strategy packed{Allocation::pageable, Transfer::packed};
  const Choice plain{pageable_loop};
  if (policy_.forbids(packed))
    return {.best = plain, .without_ring = plain, .plain = plain, .measured = served_ != nullptr};
  const Seconds plain_time{static_cast<double>(count) * 4e-6 + static_cast<double>(size) / 10e9};
  return {.best = {packed, 1, first_guess_at_chunk(size, 1)},
          .without_ring = plain,
          .plain = plain,
          .time = plain_time / 2,
          .time_without_ring = plain_time,
          .plain_time = plain_time,
          .warmup = trial_warmup};
}

CopyPlan PlanCache::for_size(Direction direction, Bytes size, bool fresh) const {
  const bool up = direction == Direction::h2d;
  const Advisors& advisors = up ? upload_ : fresh ? fresh_download_ : download_;
  const bool on_trial = !served_ || options_.forced || advisors.lacks_curves;
  CopyPlan plan = on_trial ? trial_plan(direction, size) : advisors.plan(size);
  // A short probe ends before long uploads show what all threads and demoting stores gain.
  if (plan.extrapolated && up && plan.best.strategy == pageable_staged &&
      2 * plan.best.threads > std::min(threads_, most_staging_threads)) {
    if (const CopyPlan trial = trial_plan(direction, size); trial.best.strategy == pageable_staged)
      plan.best = trial.best;
  }
  plan.fresh = fresh;
  return plan;
}

CopyPlan PlanCache::for_shape(Direction direction, const Payload& payload, Bytes size,
                              Pinning pinning) const {
  // A profile knows only a kernel's way to fill rows with gaps, which a guest may not take.
  if (options_.guest && std::holds_alternative<CopyRows>(payload) && pinning == Pinning::none &&
      (!served_ || served_->profile.core_only || options_.forced || has_device_gaps(payload) ||
       policy_.forbids({Allocation::pageable, Transfer::packed}))) {
    return trial_plan_for_rows(direction, payload, size);
  }
  if (!served_) return plain_plan(payload, pinning);
  ShapeKey key{static_cast<Bytes>(direction), static_cast<Bytes>(pinning), roughly(size)};
  if (const auto* rows = std::get_if<CopyRows>(&payload)) {
    key[3] = roughly(rows->count);
    key[4] = roughly(rows->host_pitch);
    key[5] = rows->device_pitch > rows->width ? 2 : 1;
    key[6] = (rows->width | rows->host_pitch | rows->device_pitch) % word_for(rows->width) == 0 ? 0 : 1;
  } else {
    key[7] = roughly(std::get<CopyPieces>(payload).list.size());
  }

  const std::lock_guard lock{mutex_};
  if (const auto known = shapes_.find(key); known != shapes_.end()) return known->second;
  if (shapes_.size() >= 1024) shapes_.clear();
  return shapes_[key] = plan_shape(direction, payload, size, pinning);
}

CopyPlan PlanCache::plan_shape(Direction direction, const Payload& payload, Bytes size,
                               Pinning pinning) const {
  PlanRequest request = request_for(direction, wholly_pinned(pinning) ? Memory::pinned : Memory::pageable);
  if (const auto* rows = std::get_if<CopyRows>(&payload)) {
    request.bytes = size;
    request.rows = rows->count;
    request.pitch = rows->host_pitch;
    request.device_pitch = rows->device_pitch;
  } else {
    // Unequal pieces are planned as equal ones of their mean size.
    request.pieces = std::get<CopyPieces>(payload).list.size();
    request.bytes = round_up(size, *request.pieces);
  }
  // The gaps between rows are not ours to register.
  exclude_where(request, is_registered);
  if (pinning != Pinning::all_mapped) {
    exclude_where(request, [](Strategy strategy) { return traits(strategy).needs_kernel; });
  }

  auto candidates = cost_candidates(*served_, request);
  CopyPlan plan = plain_plan(payload, pinning);
  if (candidates.empty()) return plan;
  plan.measured = true;
  plan.best = candidates.front().choice;
  plan.time = candidates.front().timing.seconds;
  // The dearest first, so that the cheapest of each kind stays.
  std::ranges::reverse(candidates);
  for (const auto& candidate : candidates) {
    if (candidate.choice.strategy == plan.plain.strategy) plan.plain_time = candidate.timing.seconds;
    if (candidate.warmup > Seconds{}) plan.warmup = candidate.warmup;
    if (!uses_kernel(candidate.choice.strategy, payload))
      plan.without_kernel = {candidate.choice, candidate.timing.seconds};
    if (needs_engine(candidate.choice.strategy, payload)) continue;
    plan.without_ring = candidate.choice;
    plan.time_without_ring = candidate.timing.seconds;
  }
  return plan;
}

std::optional<Choice> PlanCache::for_allocation(Bytes size, Direction direction, std::uint64_t reuse,
                                                bool must_pin) const {
  if (!served_) return std::nullopt;
  PlanRequest request = request_for(direction, Memory::any);
  request.bytes = size;
  request.reuse = reuse;
  exclude_where(request, is_registered);
  exclude_where(request, [](Strategy strategy) { return traits(strategy).upload_only; });
  for (const CostedChoice& candidate : cost_candidates(*served_, request)) {
    if (!must_pin || candidate.choice.strategy == pinned_copy) return candidate.choice;
  }
  return std::nullopt;
}

}  // namespace copyplan
