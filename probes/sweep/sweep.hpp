#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "planner/model/profile.hpp"
#include "probes/timing/samples.hpp"

namespace copyplan {

struct Observation {
  Sample sample;
  Sample release;  // Of an `allocate` experiment, which yields that series too.
};

// Takes one observation, with or without checking the bytes at the far end.
using Runner = std::function<Observation(bool check)>;

struct TimeLimits {
  Seconds longest{};    // The series ends before a size that would take longer than this.
  Seconds allowance{};  // For all samples of one point.
};

// How to measure one series.
struct Experiment {
  SeriesKey key;
  std::vector<Bytes> sizes;  // Ascending.
  TimeLimits limits;
  bool core = false;  // Every answer rests on it, so it is measured first and tuned in full.
  // Prepares to run at a point's size and setting.
  std::function<Runner(const Point&)> open;
};

// Measures many series together. It visits every point in turn, size by size, and comes back round after
// round until each is settled: drift then hits all alike, and shows in the spread.
//
// A host's pace changes from moment to moment, and the rounds see only a dozen moments. So the quick points
// that every answer rests on are also resampled at even intervals throughout.
class Sweep {
 public:
  struct Rules {
    StoppingRule stopping;    // Each experiment sets the allowance.
    Seconds longest_tuned{};  // Slower points keep the setting of the one before.
    int tuning_samples = 1;
    double resampling_share = 0;  // Of the time, for resampling the quick core points.
  };

  struct Failed {
    SeriesKey key;
    std::string reason;
    bool wrong_bytes = false;
  };

  // Called before each visit, and after each failure. They may throw to end the sweep.
  struct Observer {
    std::function<void(const SeriesKey&, Bytes)> visiting;
    std::function<void(const Failed&)> failed;
  };

  Sweep(Rules rules, Observer observer) : rules_{rules}, observer_{std::move(observer)} {}

  void add(Experiment experiment);
  // Ignored outside the series' range, and where it has a point nearly as large.
  void add_point(const SeriesKey& key, Bytes size);
  // Adds points on both sides of each contiguous point that its neighbours miss by more than `tolerance`.
  void add_points_at_bends(double tolerance);
  // Where time jumps between two points, finds the size at which it does. A jump is beyond all noise, so the
  // points are measured at once, and not over the few rounds that are left.
  void bisect_jumps(Seconds deadline);

  // One visit to each point that needs it; false if none did. Past the deadline, a series still gets its
  // first two points, more while they are very quick, and one that is large enough to show its rate.
  bool round(Seconds deadline);
  // Whether the deadline came before the series had shown its rate.
  bool was_cut_short(const SeriesKey& key) const;

  std::vector<Series> series() const;
  const std::vector<Failed>& failures() const { return failures_; }

 private:
  struct PointState {
    Point point;
    std::vector<Sample> samples;
    std::vector<Sample> releases;
    int visits = 0;
    bool resampled = false;

    void record(const Observation& seen);
  };
  struct SeriesState {
    Experiment experiment;
    bool resamples = experiment.core;
    bool cut_short = false;
    std::map<Bytes, PointState> points;  // Empty once the series has failed altogether.
  };

  using PointIterator = std::map<Bytes, PointState>::const_iterator;

  bool needs_visit(const SeriesState& series, const PointState& state) const;
  static Bytes shrink_second_point(SeriesState& series, Bytes size);
  static Seconds expected_of_new(const SeriesState& series, PointIterator place);
  static int least_first_samples(const SeriesState& series, PointIterator place, bool late);
  // Drops a new point that would take too long, and says whether it did.
  static bool drop_if_too_slow(SeriesState& series, PointIterator place, Seconds expected, bool late);
  void choose_setting(const Experiment& experiment, PointState& state, const PointState* below,
                      Seconds expected, bool late) const;
  void visit(SeriesState& series, Bytes size, bool late);
  void try_visit(SeriesState& series, Bytes size, bool late);
  void report(const SeriesState& series, const Exception& error, bool wrong_bytes);
  void resample();
  static bool has_room_for(const SeriesState& series, Bytes size);
  static void add_point(SeriesState& series, Bytes size);
  static std::optional<Bytes> size_inside_jump(const SeriesState& series);

  Rules rules_;
  Observer observer_;
  std::deque<SeriesState> series_;
  std::vector<Failed> failures_;
  Seconds next_resampling_{};
};

// Climbs from `start` to the chunk size and copy routine that are fastest at its size; outside the core
// series only the routine varies. The samples are thrown away: the winner's are likely to be lucky ones.
Point tune(const Experiment& experiment, Point start, int samples_each);

}  // namespace copyplan
