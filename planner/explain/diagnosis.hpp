#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/plan.hpp"

namespace copyplan {

enum class Verdict { as_expected, slow_transfer, not_the_copy, too_fast };
constexpr auto names_of(Verdict /*tag*/) {
  return spelled("as_expected", "slow_transfer", "not_the_copy", "too_fast");
}

// A candidate: timing alone proves none of them.
struct Cause {
  std::string id;  // Stable, such as "page_faults". docs/advise.md lists them.
  std::string summary;
  std::string evidence;
  std::string remedy;
  std::optional<Seconds> predicted;  // What the copy would take with this cause, where that is measured.
};

// What the user knows of a timing, beyond the request. Each rules some causes out.
struct Circumstances {
  bool first_call_only = false;  // Later calls are as fast as expected.
  bool synced = false;           // The device was waited for before the timer started, and before it stopped.
};

struct Diagnosis {
  Verdict verdict = Verdict::as_expected;
  std::string summary;  // The verdict as a sentence, with the figures.
  Seconds observed{};
  Circumstances known;
  CostedChoice expected;      // The vendor's plain call on the memory that the request names.
  std::vector<Cause> causes;  // The likeliest first.
  std::string next_step;
  Seconds most_saved{};  // The most that any change to the copy itself could save.
  TransferPlan plan;     // The best way to make this copy; it holds the device, the request and the basis.
  std::vector<std::string> notes;
};

// Throws as Advisor does, and bad_input unless `took` is positive.
Diagnosis diagnose(const std::shared_ptr<const ServedProfile>& served, const PlanRequest& request,
                   Seconds took, Circumstances known = {});

}  // namespace copyplan
