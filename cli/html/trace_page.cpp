#include "cli/html/charts.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "cli/render/output.hpp"

namespace copyplan::report {
namespace {

using trace::Cause;
using trace::Operation;

std::string_view headline_of(Cause cause) {
  static const std::map<Cause, std::string_view> headlines{
      {Cause::not_pinned, "Pageable memory"},
      {Cause::page_faults, "Untouched pages"},
      {Cause::many_small_copies, "Many small copies"},
      {Cause::queued_work, "Not the copy, but a wait"},
      {Cause::pinned_each_time, "Pinned again and again"},
      {Cause::degraded_link, "Slower than this link"},
      {Cause::duplicate, "The same bytes again"},
      {Cause::round_trip, "There and back"},
      {Cause::implicit_transfer, "Copies that no call asked for"},
      {Cause::no_overlap, "Copies and kernels take turns"},
      {Cause::pinning, "Slow pinning"},
      {Cause::blocks_host, "An upload blocks the host"},
      {Cause::repeated_upload, "The same source again"},
      {Cause::host_work, "Work on the host"},
      {Cause::file_not_cached, "A file that is not cached"}};
  const auto found = headlines.find(cause);
  return found == headlines.end() ? name_of(cause) : found->second;
}

std::string_view source_of(trace::Origin origin) {
  if (origin == trace::Origin::recording) return "a recording";
  return origin == trace::Origin::pytorch ? "a PyTorch profile" : "an export of Nsight Systems";
}

// What stands between backquotes becomes code.
Markup with_code(std::string_view text) {
  Markup html;
  for (;;) {
    const std::size_t open = text.find('`');
    const std::size_t close = open == std::string_view::npos ? open : text.find('`', open + 1);
    if (close == std::string_view::npos) break;
    html.add("{}<code>{}</code>", text.substr(0, open), text.substr(open + 1, close - open - 1));
    text.remove_prefix(close + 1);
  }
  html.add("{}", text);
  return html;
}

std::string share_of_run(Seconds time, const trace::Trace& trace) {
  // Each of several processes has the whole wall time to spend.
  const Seconds all = trace.wall * static_cast<double>(std::max<std::size_t>(trace.processes.size(), 1));
  if (all <= Seconds{} || time > all || time < all / 1000) return "";
  return format_percent(time / all) +
         (trace.processes.size() > 1 ? " of the processes' time" : " of the run");
}

void add_totals_tile(Markup& html, std::string_view name, const trace::Totals& totals) {
  if (totals.calls == 0) return add_tile(html, name, "none", "");
  const std::string moved = format_size(totals.bytes) + " in " + cli::counted(totals.calls, "call");
  if (totals.untimed.bytes == 0) return add_tile(html, name, format_time(totals.time), moved);
  add_tile(html, name, format_size(totals.bytes),
           cli::counted(totals.calls, "call") + ", " + trace::time_text(totals));
}

void add_trace_summary(Markup& html, const TraceContents& contents) {
  const auto& [trace, analysis, profiles, version] = contents;
  html.add(R"(<section id="summary"><p class="lead">{} {}</p><dl class="tiles">)",
           with_code(analysis.summary),
           analysis.verdict == trace::Verdict::healthy      ? "They are healthy."
           : analysis.verdict == trace::Verdict::incomplete ? trace::incomplete_sentence
                                                            : "");
  add_tile(html, trace.origin == trace::Origin::recording ? "Ran for" : "Covers", format_time(trace.wall),
           trace.processes.size() > 1 ? format_count(trace.processes.size()) + " processes" : "");
  add_totals_tile(html, "Uploads", analysis.uploads);
  add_totals_tile(html, "Downloads", analysis.downloads);
  Seconds waited{};
  for (const trace::Group& group : trace.groups)
    waited += group.waited + (group.operation == Operation::wait ? group.time : Seconds{});
  if (waited > Seconds{})
    add_tile(html, "Waiting for the device", format_time(waited), share_of_run(waited, trace));
  if (analysis.recoverable) {
    const bool any = *analysis.recoverable > Seconds{};
    add_tile(html, "copyplan run would save", any ? format_time(*analysis.recoverable) : "nothing",
             any ? share_of_run(*analysis.recoverable, trace) : "");
  }
  html.add("</dl>");
  html.add(R"(<ul class="notes">)");
  for (const std::string& note : analysis.notes) html.add("<li>{}</li>", with_code(note));
  if (!analysis.provenance.empty()) html.add("<li>{}</li>", analysis.provenance);
  html.add("</ul></section>\n");
}

Seconds time_of(const trace::Analysis& analysis, const trace::ReportEntry& entry) {
  // Several causes may be about the same calls, so their times do not add up.
  Seconds time = entry.lost;
  for (const std::size_t index : entry.findings) {
    const trace::Finding& finding = analysis.findings[index];
    if (finding.cause != Cause::queued_work) time = std::max(time, finding.time);
  }
  return time;
}

// The bar is as long as the calls took, and solid for the part that the fixes would save.
void add_cost(Markup& html, const trace::Analysis& analysis, const trace::ReportEntry& entry,
              Seconds longest) {
  const Seconds whole = time_of(analysis, entry);
  const bool priced = !entry.only_waits && analysis.findings[entry.findings.front()].saving > Seconds{};
  const Seconds saving = priced ? entry.lost : Seconds{};
  html.add(R"(<div class="cost"><b>{}</b> <span class="muted">{}</span>)",
           format_time(priced ? saving : whole),
           priced             ? (saving < whole * 0.99 ? "lost of " + format_time(whole) : "lost")
           : entry.only_waits ? "waiting"
                              : "spent");
  const auto width = [&](Seconds time) {
    return time > Seconds{} ? std::max(100 * (time / longest), 1.0) : 0.0;
  };
  html.add(
      R"(<svg class="{}" viewBox="0 0 100 6" preserveAspectRatio="none" aria-hidden="true"><rect class="whole" )"
      R"(width="{}" height="6"/><rect width="{}" height="6"/></svg></div>)",
      entry.only_waits ? "s6" : "s0", width(whole), width(saving));
}

void add_trace_findings(Markup& html, const trace::Analysis& analysis) {
  const std::vector<trace::ReportEntry>& entries = analysis.entries;
  if (entries.empty()) return;
  Seconds longest{};
  for (const trace::ReportEntry& entry : entries) longest = std::max(longest, time_of(analysis, entry));
  html.add(R"(<section id="findings"><h2>Findings</h2><ol class="causes">)");
  for (std::size_t i = 0; i < std::min(entries.size(), most_findings_on_page); ++i) {
    const trace::Finding& largest = analysis.findings[entries[i].findings.front()];
    html.add(R"(<li><span class="number">{}</span>)", i + 1);
    add_cost(html, analysis, entries[i], longest);
    html.add(R"(<div><h3>{} <code class="site">{}</code>)", headline_of(largest.cause), largest.where);
    if (largest.fixed_by_run) html.add(R"( <span class="badge pass">copyplan run fixes this</span>)");
    html.add("</h3>");
    for (const trace::EntryPart& part : trace::parts_of(analysis, entries[i])) {
      html.add("<p>{}</p>", with_code(part.what));
      if (!part.fix.empty()) html.add(R"(<p class="remedy">{}</p>)", with_code(part.fix));
    }
    html.add("</div></li>");
  }
  html.add("</ol>");
  if (entries.size() > most_findings_on_page) {
    html.add(R"(<p class="muted">There are {} more, which <code>--json</code> lists.</p>)",
             format_count(entries.size() - most_findings_on_page));
  }
  html.add("</section>\n");
}

// One for each site, direction and kind of memory, the longest first.
std::vector<trace::Group> copies_by_site(const trace::Trace& trace) {
  std::map<std::tuple<std::uint32_t, Operation, trace::HostMemory>, trace::Group> sums;
  for (const trace::Group& group : trace.groups) {
    if (group.operation != Operation::upload && group.operation != Operation::download) continue;
    const auto [found, is_new] = sums.try_emplace({group.site, group.operation, group.memory}, group);
    if (!is_new) found->second.add(group);
  }
  std::vector<trace::Group> rows;
  rows.reserve(sums.size());
  for (const auto& [key, sum] : sums) rows.push_back(sum);
  std::ranges::stable_sort(rows, std::greater{},
                           [](const trace::Group& row) { return row.time + row.waited; });
  return rows;
}

void add_site_table(Markup& html, const trace::Trace& trace) {
  constexpr std::size_t most_rows = 100;
  const std::vector<trace::Group> rows = copies_by_site(trace);
  if (rows.empty()) return;
  html.add(
      R"(<section id="sites"><h2>Copies by site</h2><div class="scroll"><table><tr><th>Where</th><th>Direction</th><th>Memory</th>)");
  for (const std::string_view name : {"Calls", "Bytes", "Copying", "Rate", "Waiting first"})
    html.add(R"(<th class="figure">{}</th>)", name);
  html.add("</tr>");
  for (std::size_t i = 0; i < std::min(rows.size(), most_rows); ++i) {
    const trace::Group& row = rows[i];
    const bool timed = row.time > row.untimed.time && row.bytes > row.untimed.bytes;
    html.add("<tr><td><code>{}</code></td><td>{}</td><td>{}</td>", describe(trace.sites[row.site]),
             row.operation == Operation::upload ? "up" : "down", memory_word(row.memory));
    for (const std::string& figure :
         {format_count(row.calls), format_size(row.bytes),
          timed ? trace::time_text({row.calls, row.bytes, row.time, row.untimed}) : "",
          timed ? format_rate(row.bytes - row.untimed.bytes, row.time - row.untimed.time) : "",
          row.waited > Seconds{} ? format_time(row.waited) : ""})
      html.add(R"(<td class="figure">{}</td>)", figure);
    html.add("</tr>");
  }
  html.add("</table></div>");
  if (rows.size() > most_rows)
    html.add(R"(<p class="muted">There are {} more, which took less time.</p>)",
             format_count(rows.size() - most_rows));
  html.add("</section>\n");
}

}  // namespace

std::string_view memory_word(trace::HostMemory memory) {
  if (memory == trace::HostMemory::unknown) return "";
  return name_of(memory);
}

std::string trace_page(const TraceContents& contents) {
  const trace::Trace& trace = contents.trace;
  Markup html{R"(<header><h1>What the copies cost</h1><p class="muted"><code class="subject">{}</code> )"
              "Made by copyplan {}, from {}.</p></header>\n<main>",
              trace.title, contents.version, source_of(trace.origin)};
  add_trace_summary(html, contents);
  add_trace_findings(html, contents.analysis);
  html.add("{}{}", timeline_section(trace, contents.analysis), points_section(contents));
  add_site_table(html, trace);
  html.add("</main>\n");
  return html_document("copyplan: " + trace.title, html);
}

}  // namespace copyplan::report
