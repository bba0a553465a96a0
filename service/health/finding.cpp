#include "service/health/finding.hpp"

#include <fmt/core.h>

namespace copyplan {

bool has_confirmed_failure(std::span<const Finding> findings) {
  return std::ranges::any_of(findings, &Finding::confirmed);
}

std::string tally(std::span<const Finding> findings) {
  std::string text;
  const auto add = [&](Grade grade, bool confirmed, std::string_view one, std::string_view many) {
    const auto count = std::count_if(findings.begin(), findings.end(), [&](const Finding& finding) {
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
