#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "cli/html/charts.hpp"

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

// The findings of one device or, for an empty id, of the host.
std::vector<Finding> findings_of(std::span<const Finding> findings, std::string_view device_id) {
  std::vector<Finding> own;
  std::copy_if(findings.begin(), findings.end(), std::back_inserter(own),
               [&](const Finding& finding) { return finding.device_id == device_id; });
  return own;
}

// The worst grade, with the tally.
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

using BothWays = std::array<SizeCurves, 2>;

// At the largest size where both were measured.
void add_staging_tile(Markup& html, const SizeCurves& curves) {
  const auto plain = std::ranges::find(curves.lines, pageable_copy, &Line::strategy);
  const auto staged = std::ranges::find(curves.lines, pageable_staged, &Line::strategy);
  if (plain == curves.lines.end() || staged == curves.lines.end()) return;
  for (std::size_t i = curves.sizes.size(); i-- > 0;) {
    if (!plain->samples[i] || !staged->samples[i]) continue;
    add_tile(html, "Staged upload",
             format_ratio(plain->samples[i]->timing.seconds / staged->samples[i]->timing.seconds),
             "the plain copy's rate, at " + format_size(curves.sizes[i]));
    return;
  }
}

void add_tiles(Markup& html, const Profile& profile, const BothWays& curves) {
  const Readings& readings = profile.readings;
  html.add(R"(<dl class="tiles">)");
  for (const Direction direction : both_directions) {
    if (rate_of(readings, direction) == 0) continue;
    add_tile(html, heading_of(direction), format_rate(rate_of(readings, direction)),
             fmt::format("{}, {}", name_of(readings.strategy), format_size(readings.bytes)));
  }
  if (const auto plain = summarise_strategy(profile, pageable_copy, Direction::h2d)) {
    add_tile(html, "Smallest upload", format_time(plain->fixed_overhead), name_of(pageable_copy));
  }
  add_staging_tile(html, curves[0]);
  if (const std::string link = link_text(readings.link.generation, readings.link.width); !link.empty()) {
    add_tile(html, "Link under load", link,
             profile.device.fingerprint.link.empty() ? "" : "of " + profile.device.fingerprint.link);
  }
  html.add("</dl>\n");
}

void add_legend(Markup& html, const BothWays& curves) {
  html.add(R"(<ul class="legend">)");
  for (const CatalogueEntry& entry : catalogue()) {
    if (!curves[0].has(entry.strategy) && !curves[1].has(entry.strategy)) continue;
    html.add(R"(<li data-strategy="{0}">{1}{0} <span class="muted">{2}</span></li>)", entry.name,
             swatch(style_of(entry.strategy)), line_note(entry.strategy));
  }
  html.add("</ul>\n");
}

void add_curves(Markup& html, const BothWays& curves) {
  html.add(
      "<h3>Bandwidth and time against size</h3><p class=\"muted\">For a buffer that is used once. Shading "
      "shows the spread, and markers stand on measured sizes. Upright lines mark the crossovers for "
      "pageable memory.</p>");
  add_legend(html, curves);
  html.add(R"(<div class="pair">)");
  const Frame frame;
  for (const Quantity quantity : {Quantity::bandwidth, Quantity::time}) {
    const std::string_view name = quantity == Quantity::time ? "time" : "bandwidth";
    for (const SizeCurves& each : curves) {
      if (each.lines.empty()) continue;
      add_figure(html, fmt::format("{}, {}", heading_of(each.direction), name), "each strategy against size",
                 frame, curve_chart(each, curves, quantity, frame));
    }
  }
  html.add("</div>\n");
}

void add_maps(Markup& html, const std::shared_ptr<const ServedProfile>& served, const BothWays& curves) {
  html.add(
      "<h3>The winner over size and reuse</h3><p class=\"muted\">Allocating and registering are paid once "
      "for a buffer, so the more often it is used, the sooner pinning pays.</p><div class=\"pair\">");
  const Frame frame{.height = 238, .top = 6, .bottom = 204};
  for (const Memory memory : {Memory::pageable, Memory::any}) {
    for (const SizeCurves& each : curves) {
      if (each.lines.empty()) continue;
      add_figure(
          html,
          fmt::format("{}, {}", heading_of(each.direction),
                      memory == Memory::any ? "allocating as advised" : "in pageable memory"),
          "the best strategy by size and reuse", frame,
          winner_map(served, {.direction = each.direction, .memory = memory}, each.sizes.back(), frame));
    }
  }
  html.add("</div>\n");
}

void add_history(Markup& html, std::span<const HistoryEntry> history) {
  if (history.empty()) return;
  html.add("<h3>History</h3>");
  if (history.size() > 1) {
    const Frame frame{.width = 1200, .height = 214, .right = 1130, .top = 10, .bottom = 180};
    add_figure(html, "Bandwidth in each stored probe", "upload and download", frame,
               history_chart(history, frame));
  }
  html.add("{}", history_table(history));
}

void add_header(Markup& html, const DeviceRecord& record) {
  const Device& device = record.status.device;
  html.add(R"(<h2><code>{}</code> {}</h2><ul class="facts">)", label_of(device), device.name);
  const auto add = [&](std::string_view name, std::string_view value) {
    if (!value.empty()) html.add(R"(<li><span class="muted">{}</span> {}</li>)", name, value);
  };
  if (device.kind != DeviceKind::gpu)
    add("Kind", device.kind == DeviceKind::cpu ? "a CPU, not a GPU" : "an integrated GPU");
  add("Memory", format_size(device.memory_bytes));
  add("PCI", device.pci_address);
  add("Driver", device.fingerprint.driver);
  add("Host CPU", device.fingerprint.cpu);
  if (record.served) {
    const Profile& profile = record.served->profile;
    add("Probed",
        fmt::format("{}, {} effort", format_timestamp(profile.measured_at), name_of(profile.effort)));
  }
  html.add("</ul>\n");
  if (!record.served) {
    html.add(R"(<p class="notice">It has no profile. {}</p>)", record.status.reason);
  } else if (record.served->basis != Basis::measured) {
    html.add(R"(<p class="notice">This profile is {}: {}</p>)", name_of(record.served->basis),
             record.served->basis_reason);
  }
}

Markup device_section(const DeviceRecord& record, std::span<const Finding> findings, std::size_t number) {
  Markup html{R"(<section id="device-{}">)", number};
  add_header(html, record);
  if (record.served) {
    const BothWays curves{size_curves(record.served, Direction::h2d),
                          size_curves(record.served, Direction::d2h)};
    add_tiles(html, record.served->profile, curves);
    if (!curves[0].lines.empty() || !curves[1].lines.empty()) {
      add_curves(html, curves);
      add_maps(html, record.served, curves);
    }
  }
  html.add("<h3>Checks</h3>{}", findings_list(findings));
  if (record.served) {
    html.add(R"(<h3>Strategies</h3><p class="muted">The transfer alone, its buffer being ready.</p>{})",
             strategy_table(record.served->profile));
    html.add(
        R"(<h3>Overlap</h3><p class="muted">How much of the shorter of two jobs is hidden when both run at once.</p>{})",
        overlap_table(record.served->profile.readings));
  }
  add_history(html, record.history);
  html.add("</section>\n");
  return html;
}

void add_overview(Markup& html, const Contents& contents) {
  html.add(
      "<header><h1>How {} moves bytes</h1><p class=\"muted\">Made by copyplan {} at {}, from "
      "{}.</p><nav>",
      contents.host.empty() ? "this host" : contents.host, contents.version,
      format_timestamp(contents.made_at), contents.source);
  for (std::size_t i = 0; i < contents.records.size(); ++i) {
    const Device& device = contents.records[i].status.device;
    html.add(R"(<a href="#device-{}"><span><code>{}</code> {}</span>{}</a>)", i, label_of(device),
             device.name, tally_badge(findings_of(contents.findings, device.id)));
  }
  html.add("<a href=\"#host\"><span>Host settings</span>{}</a></nav></header>\n",
           tally_badge(findings_of(contents.findings, "")));
}

}  // namespace

std::string html_page(const Contents& contents) {
  Markup html = hatch_patterns();
  add_overview(html, contents);
  html.add("<main>");
  for (std::size_t i = 0; i < contents.records.size(); ++i) {
    const DeviceRecord& record = contents.records[i];
    html.add("{}", device_section(record, findings_of(contents.findings, record.status.device.id), i));
  }
  html.add("<section id=\"host\"><h2>Host settings</h2>{}</section></main>\n",
           findings_list(findings_of(contents.findings, "")));
  return html_document(contents.host.empty() ? "copyplan report" : "copyplan report: " + contents.host, html);
}

}  // namespace copyplan::report
