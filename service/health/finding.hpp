#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include <fmt/core.h>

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
  bool confirmed = false;  // The failure is reliable enough to act on. examine() says when.
};

inline bool has_confirmed_failure(std::span<const Finding> findings) {
  return std::ranges::any_of(findings, &Finding::confirmed);
}

// Such as "1 confirmed failure, 2 warnings, 1 unknown, 8 passed".
inline std::string tally(std::span<const Finding> findings) {
  std::string text;
  const auto add = [&](Grade grade, bool confirmed, std::string_view one, std::string_view many) {
    const auto count = std::ranges::count_if(findings, [&](const Finding& finding) {
      return finding.grade == grade && finding.confirmed == confirmed;
    });
    if (count > 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, count == 1 ? one : many);
  };
  add(Grade::fail, true, "confirmed failure", "confirmed failures");
  add(Grade::fail, false, "unconfirmed failure", "unconfirmed failures");
  add(Grade::warn, false, "warning", "warnings");
  add(Grade::unknown, false, "unknown", "unknown");
  add(Grade::pass, false, "passed", "passed");
  return text;
}

}  // namespace copyplan
