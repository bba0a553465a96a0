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
      {Cause::no_overlap, "Copies and kernels take turns"}};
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
  add_tile(html, name, totals.time > Seconds{} ? format_time(totals.time) : "not timed",
           format_size(totals.bytes) + " in " + cli::counted(totals.calls, "call"));
}

void add_trace_summary(Markup& html, const TraceContents& contents) {
  const auto& [trace, analysis, profiles, version] = contents;
  html.add(R"(<section id="summary"><p class="lead">{}{}</p><dl class="tiles">)", with_code(analysis.summary),
           analysis.findings.empty() ? " There is nothing to fix." : "");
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

// The bar is as long as the calls took, and solid for the part that the fix would save.
void add_cost(Markup& html, const trace::Finding& finding, Seconds longest) {
  const bool is_wait = finding.cause == Cause::queued_work;
  const Seconds saving = is_wait ? Seconds{} : finding.saving.value_or(Seconds{});
  const bool priced = saving > Seconds{};
  html.add(R"(<div class="cost"><b>{}</b> <span class="muted">{}</span>)",
           format_time(priced ? saving : finding.time),
           priced    ? (saving < finding.time * 0.99 ? "lost of " + format_time(finding.time) : "lost")
           : is_wait ? "waiting"
                     : "spent");
  const auto width = [&](Seconds time) {
    return time > Seconds{} ? std::max(100 * (time / longest), 1.0) : 0.0;
  };
  html.add(
      R"(<svg class="{}" viewBox="0 0 100 6" preserveAspectRatio="none" aria-hidden="true"><rect class="whole" )"
      R"(width="{}" height="6"/><rect width="{}" height="6"/></svg></div>)",
      is_wait ? "s6" : "s0", width(finding.time), width(saving));
}

void add_trace_findings(Markup& html, const std::vector<trace::Finding>& findings) {
  if (findings.empty()) return;
  Seconds longest{};
  for (const trace::Finding& each : findings)
    longest = std::max({longest, each.time, each.saving.value_or(Seconds{})});
  html.add(R"(<section id="findings"><h2>Findings</h2><ol class="causes">)");
  for (std::size_t i = 0; i < std::min(findings.size(), most_findings_on_page); ++i) {
    const trace::Finding& finding = findings[i];
    html.add(R"(<li><span class="number">{}</span>)", i + 1);
    add_cost(html, finding, longest);
    html.add(R"(<div><h3>{} <code class="site">{}</code>)", headline_of(finding.cause), finding.where);
    if (finding.fixed_by_run) html.add(R"( <span class="badge pass">copyplan run fixes this</span>)");
    html.add(R"(</h3><p>{}</p><p class="remedy">{}</p></div></li>)", with_code(finding.what),
             with_code(finding.fix));
  }
  html.add("</ol>");
  if (findings.size() > most_findings_on_page) {
    html.add(R"(<p class="muted">There are {} more, which <code>--json</code> lists.</p>)",
             format_count(findings.size() - most_findings_on_page));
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
    const bool timed = row.time > Seconds{} && row.bytes > row.untimed.bytes;
    html.add("<tr><td><code>{}</code></td><td>{}</td><td>{}</td>", describe(trace.sites[row.site]),
             row.operation == Operation::upload ? "up" : "down", memory_word(row.memory));
    for (const std::string& figure :
         {format_count(row.calls), format_size(row.bytes), timed ? format_time(row.time) : "",
          timed ? format_rate(row.bytes - row.untimed.bytes, row.time) : "",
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
  add_trace_findings(html, contents.analysis.findings);
  html.add("{}{}", timeline_section(trace, contents.analysis.findings), points_section(contents));
  add_site_table(html, trace);
  html.add("</main>\n");
  return html_document("copyplan: " + trace.title, html);
}

}  // namespace copyplan::report
