#pragma once

#include <optional>
#include <vector>

#include "planner/model/profile.hpp"

namespace copyplan::cli {

struct SeriesFilter {
  std::vector<Strategy> strategies;
  std::optional<Term> term;
  std::optional<Direction> direction;
  std::optional<Memory> memory;
  std::optional<Layout> layout;
  std::optional<Bytes> piece_bytes;
  std::optional<int> threads;
  bool variants = false;
  bool operator==(const SeriesFilter&) const = default;
};

// The matching series, in the order in which they are shown. Unless variants are asked for, those with
// another layout, kind of memory, kernel or wait are left out wherever a plain one matches too.
std::vector<const Series*> select_series(const Profile& profile, const SeriesFilter& filter);

}  // namespace copyplan::cli
