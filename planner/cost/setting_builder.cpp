#include <algorithm>
#include <cstdlib>
#include <utility>

#include "planner/cost/strategy_set.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan {
namespace {

// Implicit transfers hand a host-backed buffer to a discrete GPU by moving all of it.
bool migrates_all(const CatalogueEntry& entry, const Device& device) {
  return entry.migrates_all || (traits(device.api).has_implicit_transfers && device.kind == DeviceKind::gpu &&
                                entry.strategy.allocation != Allocation::pageable);
}

// Null where staging was measured to be the faster, as it may be on a CPU.
const Curve* link_behind(const Curve& staged, const Profile& profile, Direction direction) {
  const Curve* link = profile.find({.strategy = pinned_copy, .direction = direction});
  const Point& last = staged.points().back();
  return link != nullptr && link->at(last.bytes).seconds <= last.timing.seconds ? link : nullptr;
}

// A slot is pinned once per process, by registering where the device can.
Seconds time_to_pin(Bytes slot_bytes, const Profile& profile) {
  const Curve* pinning =
      profile.find({.term = Term::allocate, .strategy = pinned_copy, .allocator = Allocator::huge_pages});
  if (pinning == nullptr) pinning = profile.find({.term = Term::allocate, .strategy = pinned_copy});
  return slot_bytes > 0 && pinning != nullptr ? pinning->at(slot_bytes).seconds : Seconds{};
}

class SettingBuilder {
 public:
  SettingBuilder(const Profile& profile, const PlanRequest& request, const Choice& choice)
      : profile_{profile}, request_{request}, choice_{choice} {}

  std::variant<Setting, SeriesKey> build(StrategySet& strategies) {
    Setting setting{.choice = choice_};
    add_legs(setting);
    setting.setup = need_setup();
    if (const double passes = request_.cpu_passes.value_or(0); passes > 0) {
      // Registered, managed and shared memory are cached like any other.
      const CatalogueEntry& entry = traits(choice_.strategy);
      const Allocation read =
          entry.page_locked && entry.own_buffer ? entry.strategy.allocation : Allocation::pageable;
      setting.cpu_read = need_passes({.term = Term::cpu_read, .strategy = {read, Transfer::copy}}, passes);
    }
    setting.warmup = uses_staging(choice_.strategy)
                         ? need_warmup()
                         : time_to_pin(traits(choice_.strategy).slot_bytes, profile_);
    if (missing_) return *missing_;
    strategies.curves.insert(strategies.curves.end(), curves_.begin(), curves_.end());
    strategies.widths.insert(strategies.widths.end(), widths_.begin(), widths_.end());
    return setting;
  }

 private:
  const Curve* need(const SeriesKey& key) {
    const Curve* curve = profile_.find(key);
    if (curve != nullptr) {
      curves_.push_back(curve);
    } else if (!missing_) {
      missing_ = key;
    }
    return curve;
  }

  PassCurves need_passes(SeriesKey key, double passes) {
    key.passes = 1;
    const Curve* one = need(key);
    key.passes = many_passes;
    return {one, passes > 1 ? need(key) : nullptr};
  }

  WidthCurves widths_of(SeriesKey key, Layout layout) {
    key.layout = layout;
    WidthCurves found;
    for (const Series& series : profile_.series) {
      key.piece_bytes = series.key.piece_bytes;
      if (series.key.layout != layout || series.key != key) continue;
      found.entries.push_back({key.piece_bytes, &series.curve});
      curves_.push_back(&series.curve);
      widths_.push_back(key.piece_bytes);
    }
    std::ranges::sort(found.entries, {}, &WidthCurves::AtWidth::width);
    return found;
  }

  ShapeCurves need_shape(const SeriesKey& key) {
    const bool as_pieces = request_.pieces || traits(key.strategy).pieces_only;
    const Layout layout = as_pieces ? Layout::pieces : Layout::rows;
    ShapeCurves shape{.base = widths_of(key, layout)};
    if (shape.base.entries.empty() && !missing_) {
      missing_ = key;
      missing_->layout = layout;
    }
    if (as_pieces) return shape;
    shape.wide = widths_of(key, Layout::wide_rows);
    shape.odd = widths_of(key, Layout::odd_rows);
    if (request_.device_pitch) shape.pitched = widths_of(key, Layout::pitched_rows);
    return shape;
  }

  void add_first_use(Leg& leg, const SeriesKey& key) {
    SeriesKey first = key;
    if (leg.contiguous == nullptr || key.term == Term::burst) {
      // Only single contiguous copies are measured on such memory. The ring takes its page faults on several
      // threads, so a strategy that uses it borrows from the staging that has most of them.
      first = {.strategy = pageable_copy, .direction = key.direction};
      for (const Series& series : profile_.series) {
        const SeriesKey& other = series.key;
        if (other.strategy == pageable_staged && other.memory == request_.memory &&
            other.direction == key.direction && other.threads > first.threads &&
            other.threads <= key.threads) {
          first = other;
        }
      }
    }
    first.memory = request_.memory;
    leg.first_use = need(first);
    first.memory = Memory::pageable;
    leg.later_use = need(first);
  }

  // Few thread counts have such series, so the others borrow the nearest. One thread is a case of its own, as
  // it alone works wholly in the caller's cache. An older profile has none, and then the cold curves answer.
  CacheCurves find_cache_curves(const SeriesKey& cold, Term term, Memory memory) {
    const auto distance = [&](const Series& series) {
      return std::pair{(series.key.threads == 1) != (cold.threads == 1),
                       std::abs(series.key.threads - cold.threads)};
    };
    SeriesKey key{.term = term, .strategy = cold.strategy, .direction = cold.direction, .memory = memory};
    const Series* nearest = nullptr;
    for (const Series& series : profile_.series) {
      key.threads = series.key.threads;
      if (series.key == key && (nearest == nullptr || distance(series) < distance(*nearest)))
        nearest = &series;
    }
    if (nearest == nullptr) return {};
    const Curve* plain = profile_.find(
        {.strategy = cold.strategy, .direction = cold.direction, .threads = nearest->key.threads});
    if (plain == nullptr) return {};
    curves_.insert(curves_.end(), {&nearest->curve, plain});
    return {&nearest->curve, plain};
  }

  Leg need_leg(Direction direction) {
    const Strategy strategy = strategy_for_leg(choice_.strategy, direction);
    // The other strategies wait for each copy, in a burst too.
    const bool in_burst = request_.sync == Sync::last && traits(strategy).in_bursts;
    const SeriesKey key{.term = in_burst ? Term::burst : Term::transfer,
                        .strategy = traits(strategy).measured_as,
                        .direction = direction,
                        .threads = choice_.threads,
                        .wait = choice_.wait};
    const bool return_leg = request_.direction == Direction::roundtrip && direction == Direction::d2h;
    Leg leg;
    if (request_.gpu_passes) leg.passes = return_leg ? 1 : *request_.gpu_passes;

    const Role role = traits(strategy).role;
    if (role == Role::in_place) {
      leg.in_place = need_passes(key, leg.passes);
      leg.migrates_all = migrates_all(traits(strategy), profile_.device);
    } else if (role == Role::contiguous) {
      leg.contiguous = need(key);
      if (uses_staging(strategy) && leg.contiguous != nullptr && !in_burst)
        leg.link = link_behind(*leg.contiguous, profile_, direction);
      if (request_.memory == Memory::warm) leg.warm = find_cache_curves(key, Term::transfer, Memory::warm);
      if (direction == Direction::d2h && request_.cpu_passes > 0)
        leg.then_read = find_cache_curves(key, Term::copy_and_read, Memory::pageable);
    } else {
      leg.shaped = need_shape(key);
    }
    if (role != Role::in_place && leg.passes > 0) {
      const SeriesKey pinned{.strategy = pinned_copy, .direction = direction};
      leg.copy_and_kernel = need_passes(pinned, leg.passes);
      leg.copy_alone = need(pinned);
    }
    const bool untouched = request_.memory == Memory::fresh || request_.memory == Memory::file;
    if (untouched && strategy.allocation == Allocation::pageable) add_first_use(leg, key);
    if (request_.compute) leg.overlap = overlap_for(profile_.readings, strategy, direction);
    return leg;
  }

  void add_legs(Setting& setting) {
    if (request_.direction == Direction::duplex && traits(choice_.strategy).goes_both_ways_at_once()) {
      const SeriesKey key{.strategy = choice_.strategy, .direction = Direction::duplex, .wait = choice_.wait};
      if (profile_.find(key) == nullptr) setting.opposite_copies = opposite_copies_in(profile_.readings);
      if (setting.opposite_copies == nullptr) {
        setting.legs.push_back({.contiguous = need(key)});
        return;
      }
    }
    for (const Direction direction : legs_of(request_.direction)) setting.legs.push_back(need_leg(direction));
  }

  std::vector<const Curve*> need_setup() {
    std::vector<const Curve*> setup;
    const auto add_allocation = [&](Allocation allocation, Memory memory) {
      const Strategy strategy{allocation, Transfer::copy};
      setup.push_back(need(
          {.term = Term::allocate, .strategy = strategy, .memory = memory, .allocator = choice_.allocator}));
      SeriesKey release{
          .term = Term::release, .strategy = strategy, .memory = memory, .allocator = choice_.allocator};
      if (profile_.find(release) == nullptr) release.memory = Memory::pageable;
      setup.push_back(need(release));
    };
    const Allocation allocation = choice_.strategy.allocation;
    const bool registers = allocation == Allocation::registered;
    if (request_.memory == Memory::any)
      add_allocation(registers ? Allocation::pageable : allocation, Memory::pageable);
    if (!registers) return setup;
    // Registering may cost more on the heap than in a mapping. Not every profile tells the two apart.
    const bool on_heap =
        request_.memory == Memory::any &&
        profile_.find({.term = Term::allocate, .strategy = registered_copy, .memory = Memory::any});
    add_allocation(allocation,
                   on_heap || request_.memory == Memory::fresh ? request_.memory : Memory::pageable);
    return setup;
  }

  Seconds need_warmup() {
    const auto distance = [&](const Series& series) {
      return std::abs(series.key.threads - choice_.threads);
    };
    const Series* nearest = nullptr;
    for (const Series& series : profile_.series) {
      if (series.key.term != Term::warmup) continue;
      if (nearest == nullptr || distance(series) < distance(*nearest)) nearest = &series;
    }
    if (nearest != nullptr) return nearest->curve.points().back().timing.seconds;
    if (!missing_) missing_ = SeriesKey{.term = Term::warmup, .strategy = pageable_staged};
    return {};
  }

  const Profile& profile_;
  const PlanRequest& request_;
  Choice choice_;
  std::optional<SeriesKey> missing_;
  std::vector<const Curve*> curves_;
  std::vector<Bytes> widths_;
};

}  // namespace

std::variant<Setting, SeriesKey> build_setting(const Profile& profile, const PlanRequest& request,
                                               const Choice& choice, StrategySet& strategies) {
  return SettingBuilder{profile, request, choice}.build(strategies);
}

}  // namespace copyplan
