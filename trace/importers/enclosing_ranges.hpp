#pragma once

#include <array>
#include <deque>

#include "trace/importers/activity.hpp"

namespace copyplan::trace {

// Tells the site of each call from the ranges around it. Calls must come in order of thread and start.
class EnclosingRanges {
 public:
  explicit EnclosingRanges(sql::Database& database);

  Site site_of(Thread thread, Interval call);

 private:
  struct Range {
    std::int64_t end = 0;
    Site site;
  };

  void open_ranges_until(std::int64_t time);

  sql::Statement next_;
  bool more_ = false;
  Thread thread_;
  // One stack for each RangeKind, since a range need not nest in those of another kind.
  std::array<std::deque<Range>, 3> open_;
};

}  // namespace copyplan::trace
