#pragma once

#include <variant>
#include <vector>

#include "planner/cost/cost_terms.hpp"
#include "planner/model/plan.hpp"

// The strategies that may answer a request, each with its curves looked up once for all sizes.
namespace copyplan {

// One direction of a transfer.
struct Leg {
  // Exactly one of these three.
  const Curve* contiguous = nullptr;
  PassCurves in_place;
  ShapeCurves shaped;

  const Curve* link = nullptr;  // What staging cannot outrun where it is extrapolated.
  bool migrates_all = false;    // In place, yet the whole buffer crosses, however little the kernel reads.

  // A copy's kernel takes the difference of these two.
  double passes = 0;
  PassCurves copy_and_kernel;
  const Curve* copy_alone = nullptr;

  // Touching fresh or file pages takes the difference of these two.
  const Curve* first_use = nullptr;
  const Curve* later_use = nullptr;

  CacheCurves warm;
  CacheCurves then_read;  // Of a download that the CPU reads afterwards.

  const Overlap* overlap = nullptr;
};

// One way to run a strategy: a count of threads, an allocator and a way to wait.
struct Setting {
  Choice choice;
  std::vector<Leg> legs;
  std::vector<const Curve*> setup;  // Allocation, registration and release.
  PassCurves cpu_read;
  Seconds warmup{};
  const Overlap* opposite_copies = nullptr;  // Stands in for the duplex curve that an older profile lacks.
};

struct EligibleStrategy {
  Strategy strategy;
  std::vector<Setting> settings;  // Never empty.
  bool pins_buffer = false;
  Bytes own_pinned_bytes = 0;  // Its ring or its slot.
  Bytes largest_bytes = max_bytes;
};

struct StrategySet {
  std::vector<EligibleStrategy> eligible;  // In the catalogue's order.
  std::vector<RuledOut> ruled_out;
  std::vector<Strategy> unmeasured;  // Those of ruled_out that a new probe would bring in.
  std::vector<const Curve*> curves;  // All that the eligible strategies read.
  std::vector<Bytes> widths;         // Of their rows or pieces.
};

// Looks up the curves that a choice is costed from, and adds them and their widths to the set's. If the
// profile lacks one, returns the key of the first that is missing and adds nothing.
std::variant<Setting, SeriesKey> build_setting(const Profile& profile, const PlanRequest& request,
                                               const Choice& choice, StrategySet& strategies);

enum class Form { contiguous, shaped };

// The result points into the profile. The request's size is ignored.
StrategySet strategies_for(const Profile& profile, const Policy& policy, const PlanRequest& request,
                           Form form);

// The lower of the admin's limit and the request's, where either may be unset.
template <class Limit>
std::optional<Limit> tighter(std::optional<Limit> a, std::optional<Limit> b) {
  return a && b ? std::min(a, b) : a ? a : b;
}

template <class Value>
void sort_without_repeats(std::vector<Value>& values) {
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace copyplan
