#include "base/text.hpp"
#include "cli/html/canvas.hpp"
#include "cli/html/document.hpp"
#include "cli/html/report.hpp"
#include "cli/html/sections.hpp"

namespace copyplan::report {
namespace {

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
