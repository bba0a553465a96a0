#include "cli/render/findings_text.hpp"

#include <algorithm>
#include <span>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

using TraceFindings = std::span<const trace::Finding>;

constexpr std::size_t most_findings_shown = 10;
constexpr std::size_t most_waits_shown = 3;
// A longer place gets a line of its own.
constexpr std::size_t widest_place = 32;

Seconds shown_time(const trace::Finding& finding) {
  return finding.cause == trace::Cause::queued_work ? finding.time : finding.saving.value_or(finding.time);
}

std::string padded_to(const std::string& text, std::size_t width) {
  return text + std::string(width - std::min(width, width_of(text)), ' ');
}

std::string line_for_the_rest(TraceFindings findings, std::size_t shown, std::string_view noun) {
  if (findings.size() <= shown) return {};
  Seconds time{};
  for (const trace::Finding& finding : findings.subspan(shown)) time += shown_time(finding);
  return fmt::format("  And {}, of {} in all; --json lists them.\n", counted(findings.size() - shown, noun),
                     format_time(time));
}

std::string findings_table(TraceFindings findings) {
  const TraceFindings shown = findings.first(std::min(findings.size(), most_findings_shown));
  std::size_t place_width = width_of("Where");
  for (const trace::Finding& finding : shown) {
    if (const std::size_t width = width_of(printable(finding.where)); width <= widest_place)
      place_width = std::max(place_width, width);
  }
  const auto lead = [&](const std::string& time, const std::string& place) {
    return fmt::format("  {}  {}  ", padded_to(time, 7), padded_to(place, place_width));
  };
  std::string text = lead(shown.front().saving ? "Lost" : "Took", "Where") + "What\n";
  std::string_view last_fix;
  for (const trace::Finding& finding : shown) {
    const std::string place = printable(finding.where);
    const std::string time = shown_time(finding) > Seconds{} ? format_time(shown_time(finding)) : "?";
    if (width_of(place) > place_width) {
      text += fmt::format("  {}  {}\n", padded_to(time, 7), place) + wrapped(lead("", ""), finding.what);
    } else {
      text += wrapped(lead(time, place), finding.what);
    }
    const bool given = finding.fix == last_fix;
    const std::string_view by_run = finding.fixed_by_run ? " Or use `copyplan run`." : "";
    text += wrapped(lead("", ""), fmt::format("{}{}", given ? "Fix it as above." : finding.fix, by_run));
    last_fix = finding.fix;
  }
  return text + line_for_the_rest(findings, shown.size(), "smaller finding");
}

std::string waits_text(TraceFindings waits) {
  std::string text;
  for (const trace::Finding& wait : waits.first(std::min(waits.size(), most_waits_shown)))
    text += wrapped("  ", fmt::format("Not the copy: {} {}.", wait.where, wait.what));
  return text + line_for_the_rest(waits, most_waits_shown, "shorter wait") + wrapped("  ", waits.front().fix);
}

std::string totals_line(const trace::Analysis& analysis) {
  const auto one_way = [](const trace::Totals& totals, std::string_view way) {
    if (totals.calls == 0) return fmt::format("nothing {}", way);
    return fmt::format("{} {} ({}, {})", format_size(totals.bytes), way, counted(totals.calls, "call"),
                       format_time(totals.time));
  };
  return fmt::format("{}, {}", one_way(analysis.uploads, "up"), one_way(analysis.downloads, "down"));
}

}  // namespace

std::string findings_text(const trace::Analysis& analysis) {
  const TraceFindings all{analysis.findings};
  const auto first_wait = std::ranges::find(all, trace::Cause::queued_work, &trace::Finding::cause);
  const TraceFindings losses{all.begin(), first_wait};
  const TraceFindings waits{first_wait, all.end()};

  std::string text = printable(analysis.summary) + '\n';
  if (all.empty()) {
    const bool copied = analysis.uploads.calls + analysis.downloads.calls > 0;
    text +=
        copied ? fmt::format("They are healthy: {}.\n", totals_line(analysis)) : "There is nothing to fix.\n";
  } else {
    if (!losses.empty()) text += '\n' + findings_table(losses);
    if (!waits.empty()) text += '\n' + waits_text(waits);
    text += fmt::format("\nIn all: {}.\n", totals_line(analysis));
    if (!analysis.provenance.empty()) text += wrapped("", analysis.provenance);
  }
  for (const std::string& note : analysis.notes) text += wrapped("", note);
  return text;
}

}  // namespace copyplan::cli
