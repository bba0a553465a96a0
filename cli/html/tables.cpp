#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "cli/html/report.hpp"

namespace copyplan::report {
namespace {

bool holds_figures(const EvidenceTable& rows, std::size_t column) {
  return std::all_of(rows.begin() + 1, rows.end(), [&](const std::vector<std::string>& row) {
    return row[column].empty() || (row[column].front() >= '0' && row[column].front() <= '9');
  });
}

// A column without any content is left out.
Markup table_of(const EvidenceTable& rows) {
  if (rows.size() < 2) return Markup{R"(<p class="muted">Nothing was measured.</p>)"};
  std::vector<Markup> lines(rows.size());
  for (std::size_t column = 0; column < rows.front().size(); ++column) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return row[column].empty(); }))
      continue;
    const std::string_view style = column > 0 && holds_figures(rows, column) ? "figure" : "words";
    lines[0].add(R"(<th scope="col" class="{}">{}</th>)", style, rows[0][column]);
    for (std::size_t row = 1; row < rows.size(); ++row)
      lines[row].add(R"(<td class="{}">{}</td>)", style, rows[row][column]);
  }
  Markup html{R"(<div class="scroll"><table>)"};
  for (const Markup& line : lines) html.add("<tr>{}</tr>\n", line);
  html.add("</table></div>");
  return html;
}

Markup badge(Grade grade, std::string_view text) {
  constexpr std::array<std::string_view, 4> signs{"✓", "?", "!", "✕"};
  return Markup{R"(<span class="badge {}"><span aria-hidden="true">{}</span> {}</span>)", name_of(grade),
                signs[severity_of(grade)], text};
}

}  // namespace

std::vector<Finding> findings_of(std::span<const Finding> findings, std::string_view device_id) {
  std::vector<Finding> own;
  std::copy_if(findings.begin(), findings.end(), std::back_inserter(own),
               [&](const Finding& finding) { return finding.device_id == device_id; });
  return own;
}

Markup tally_badge(std::span<const Finding> findings) {
  if (findings.empty()) return {};
  const auto severity = [](const Finding& finding) { return severity_of(finding.grade); };
  return badge(std::ranges::max_element(findings, {}, severity)->grade, tally(findings));
}

Markup findings_list(std::span<const Finding> findings) {
  Markup html{R"(<div class="findings">)"};
  for (const Finding& finding : findings) {
    const bool unconfirmed = finding.grade == Grade::fail && !finding.confirmed;
    const Markup heading("{}<code>{}</code><span>{}{}</span>", badge(finding.grade, name_of(finding.grade)),
                         name_of(finding.check), finding.summary, unconfirmed ? " (not confirmed)" : "");
    Markup body;
    for (const std::string& line : finding.evidence) body.add("<p>{}</p>", line);
    if (!finding.table.empty()) body.add("{}", table_of(finding.table));
    if (!finding.fix.empty()) body.add(R"(<p class="fix"><b>Fix</b> {}</p>)", finding.fix);
    if (body.text().empty()) {
      html.add("<div class=\"finding\"><div class=\"heading\">{}</div></div>\n", heading);
      continue;
    }
    const bool open = severity_of(finding.grade) >= severity_of(Grade::warn) || !finding.table.empty();
    html.add(R"(<details class="finding"{}><summary class="heading">{}</summary>)", open ? " open" : "",
             heading);
    html.add("<div class=\"evidence\">{}</div></details>\n", body);
  }
  html.add("</div>");
  return html;
}

Markup strategy_table(const Profile& profile) {
  EvidenceTable rows{{"Strategy", "Overhead up", "Peak up", "Overhead down", "Peak down"}};
  for (const CatalogueEntry& entry : catalogue()) {
    std::vector<std::string> row{std::string{entry.name}};
    bool measured = false;
    for (const Direction direction : both_directions) {
      const auto summary = summarise_strategy(profile, entry.strategy, direction);
      measured |= summary.has_value();
      row.push_back(summary ? format_time(summary->fixed_overhead) : "");
      row.push_back(summary ? format_rate(summary->peak_bytes_per_second) : "");
    }
    if (measured) rows.push_back(row);
  }
  return table_of(rows);
}

Markup overlap_table(const Readings& readings) {
  EvidenceTable rows{{"Copy", "Beside", "Queue", "Size", "Copy alone", "Other alone", "Together", "Hidden"}};
  for (const Overlap& overlap : readings.overlaps) {
    rows.push_back({fmt::format("{} {}", name_of(overlap.strategy), name_of(overlap.direction)),
                    overlap.partner == Partner::kernel ? "a kernel" : "the opposite copy",
                    overlap.profiling ? "profiling" : "", format_size(overlap.bytes),
                    format_time(overlap.copy_alone), format_time(overlap.partner_alone),
                    format_time(overlap.together), fmt::format("{:.0f}%", 100 * overlap.hidden_share())});
  }
  return table_of(rows);
}

Markup history_table(std::span<const HistoryEntry> history) {
  EvidenceTable rows{{"Probed", "Effort", "Up", "Down", "Link under load", "Driver", "Kernel", "Note"}};
  for (const HistoryEntry& entry : history) {
    rows.push_back({format_timestamp(entry.measured_at), std::string{name_of(entry.effort)},
                    format_rate(rate_of(entry.readings, Direction::h2d)),
                    format_rate(rate_of(entry.readings, Direction::d2h)),
                    link_text(entry.readings.link.generation, entry.readings.link.width),
                    entry.fingerprint.driver, entry.fingerprint.kernel,
                    entry.imported ? "from other hardware" : ""});
  }
  return table_of(rows);
}

}  // namespace copyplan::report
