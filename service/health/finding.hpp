#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "base/names.hpp"

namespace copyplan {

// docs/monitoring.md describes each.
enum class Check {
  device,
  link,
  bandwidth_history,
  bandwidth_siblings,
  numa,
  overlap,
  implicit_transfers,
  profile,
  strategies,
  memlock,
  huge_pages,
  opencl_registration,
  shared_link,
  gpu_count,
  min_bandwidth,
  reference,
};
constexpr auto names_of(Check /*tag*/) {
  return spelled("device", "link", "bandwidth_history", "bandwidth_siblings", "numa", "overlap",
                 "implicit_transfers", "profile", "strategies", "memlock", "huge_pages",
                 "opencl_registration", "shared_link", "gpu_count", "min_bandwidth", "reference");
}

enum class Grade { pass, unknown, warn, fail };
constexpr auto names_of(Grade /*tag*/) { return spelled("pass", "unknown", "warn", "fail"); }

// From 0 for the best grade. The metrics publish it.
constexpr int severity_of(Grade grade) {
  constexpr std::array rising{Grade::pass, Grade::unknown, Grade::warn, Grade::fail};
  return static_cast<int>(std::ranges::find(rising, grade) - rising.begin());
}

// Its first row holds the headings.
using EvidenceTable = std::vector<std::vector<std::string>>;

// Its texts quote drivers and files as they are: whoever shows them escapes them.
struct Finding {
  Check check = Check::device;
  Grade grade = Grade::unknown;
  std::string summary;
  std::string fix;
  std::vector<std::string> evidence;
  EvidenceTable table;
  std::string device_id;   // Empty for the host.
  bool confirmed = false;  // It failed on two fresh measurements in a row, or see examine.
};

bool has_confirmed_failure(std::span<const Finding> findings);

// Such as "1 confirmed failure, 2 warnings, 1 unknown, 8 passed".
std::string tally(std::span<const Finding> findings);

}  // namespace copyplan
