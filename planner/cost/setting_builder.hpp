#pragma once

#include <optional>

#include "planner/cost/strategy_set.hpp"

namespace copyplan {

// Looks up the series that one setting of one strategy is costed from. docs/profiles.md lists the terms.
class SettingBuilder {
 public:
  SettingBuilder(const Profile& profile, const PlanRequest& request, const Choice& choice)
      : profile_{profile}, request_{request}, choice_{choice} {}

  // Unset if a series is missing. Otherwise its curves and widths are added to the set's.
  std::optional<Setting> build(StrategySet& strategies);

  // The first series that build lacked.
  const std::optional<SeriesKey>& missing() const { return missing_; }

 private:
  const Curve* need(const SeriesKey& key);
  PassCurves need_passes(SeriesKey key, double passes);
  WidthCurves widths_of(SeriesKey key, Layout layout);
  ShapeCurves need_shape(const SeriesKey& key);
  void add_first_use(Leg& leg, const SeriesKey& key);
  CacheCurves find_cache_curves(const SeriesKey& cold, Term term, Memory memory);
  Leg need_leg(Direction direction);
  void add_legs(Setting& setting);
  std::vector<const Curve*> need_setup();
  Seconds need_warmup();

  const Profile& profile_;
  const PlanRequest& request_;
  Choice choice_;
  std::optional<SeriesKey> missing_;
  std::vector<const Curve*> curves_;
  std::vector<Bytes> widths_;
};

}  // namespace copyplan
