#include "transfer/mover/plan_cache.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "planner/model/extent.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/strategies/strategies.hpp"

namespace copyplan {
namespace {

// Below this, asking the kernel about the pages would be a noticeable part of a plain copy.
constexpr Bytes least_size_to_inspect = MiB;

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
  return {.best = choice, .plain = choice, .pinning = pinning};
}

PlanCache::PlanCache(std::shared_ptr<const ServedProfile> served, int threads)
    : served_{std::move(served)},
      threads_{threads},
      upload_{prepare(Direction::h2d, Memory::pageable)},
      download_{prepare(Direction::d2h, Memory::pageable)},
      fresh_download_{prepare(Direction::d2h, Memory::fresh)} {}

PlanRequest PlanCache::request_for(Direction direction, Memory memory) const {
  return {.direction = direction, .memory = memory, .threads = threads_, .exclude = {pageable_bounce}};
}

PlanCache::Advisors PlanCache::prepare(Direction direction, Memory memory) const {
  Advisors advisors;
  PlanRequest request = request_for(direction, memory);
  try {
    advisors.any.emplace(served_, request);
    request.exclude.push_back(pageable_staged);
    advisors.unstaged.emplace(served_, request);
    request.exclude.clear();
    exclude_where(request, [](Strategy strategy) { return strategy != pageable_copy; });
    advisors.only_plain.emplace(served_, request);
  } catch (const Exception&) {
    // The profile lacks these curves, or the policy forbids all that is left. The plain call always works.
  }
  return advisors;
}

CopyPlan PlanCache::Advisors::plan(Bytes size) const {
  if (!any) return {};
  const QuickAnswer best = any->choose(size);
  if (!uses_staging(best.choice.strategy)) return {best.choice, best.choice, best.seconds, best.seconds};
  if (!unstaged) return {best.choice};
  const QuickAnswer plain = unstaged->choose(size);
  return {best.choice, plain.choice, best.seconds, plain.seconds, best.warmup};
}

// Choosing any other way takes a wait for the stream and questions about the memory, even if the plain call
// is then made. They take less than a 1-byte copy, so that is what it must gain.
Bytes PlanCache::Advisors::first_gain() const {
  if (!any) return max_bytes;
  if (!only_plain) return 0;
  const Seconds least_gain = only_plain->choose(1).seconds;
  Bytes size = 1;
  while (size < max_bytes && only_plain->choose(size).seconds - any->choose(size).seconds < least_gain) {
    size += size / 16 + 1;
  }
  return size;
}

Bytes PlanCache::plain_below(Direction direction) const {
  if (direction == Direction::h2d) return upload_.first_gain();
  return std::min(download_.first_gain(), std::max(fresh_download_.first_gain(), least_size_to_inspect));
}

CopyPlan PlanCache::for_block(Direction direction, const CopyBlock& block) const {
  if (direction == Direction::h2d) return upload_.plan(block.size);
  const bool fresh =
      fresh_download_.any && block.size >= least_size_to_inspect && looks_untouched({block.host, block.size});
  return (fresh ? fresh_download_ : download_).plan(block.size);
}

CopyPlan PlanCache::for_shape(Direction direction, const Payload& payload, Bytes size,
                              Pinning pinning) const {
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

  const auto candidates = cost_candidates(*served_, request);
  const auto plain = std::find_if(candidates.begin(), candidates.end(), [&](const CostedChoice& candidate) {
    return !needs_engine(candidate.choice.strategy, payload);
  });
  if (candidates.empty()) return plain_plan(payload, pinning);
  const CostedChoice& best = candidates.front();
  if (plain == candidates.end()) return {best.choice, plain_plan(payload, pinning).plain};

  const auto staged = std::find_if(candidates.begin(), candidates.end(), [](const CostedChoice& candidate) {
    return candidate.warmup > Seconds{};
  });
  return {best.choice, plain->choice, best.timing.seconds, plain->timing.seconds,
          staged == candidates.end() ? Seconds{} : staged->warmup};
}

std::optional<Choice> PlanCache::for_allocation(Bytes size, Direction direction, std::uint64_t reuse,
                                                bool must_pin) const {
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
