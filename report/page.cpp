#include "base/text.hpp"
#include "report/assets.hpp"
#include "report/canvas.hpp"
#include "report/report.hpp"
#include "report/sections.hpp"

namespace copyplan::report {
namespace {

// CMake gives hashes in hexadecimal, and a policy wants them in base64: three digits make two.
std::string policy_hash(std::string_view hex) {
  constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const std::string padded = std::string{hex} + "00";
  std::string base64;
  for (std::size_t i = 0; i + 3 <= padded.size(); i += 3) {
    const auto bits = std::stoul(padded.substr(i, 3), nullptr, 16);
    base64 += {alphabet[bits / 64], alphabet[bits % 64]};
  }
  base64.back() = '=';
  return base64;
}

void add_head(Markup& html) {
  html.add(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-{}'; "
      "script-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      // Without an icon of its own, a browser asks the server for one.
      "<link rel=\"icon\" href=\"data:,\">\n<title>copyplan report</title>\n<style>",
      policy_hash(page_style_hash), policy_hash(page_script_hash));
  html.add_asset(page_style);
  html.add("</style></head>\n");
}

void add_overview(Markup& html, const Contents& contents) {
  html.add(
      "<header><h1>How this host moves bytes</h1><p class=\"muted\">Made by copyplan {} at {}, from "
      "{}.</p><nav>",
      contents.version, format_timestamp(contents.made_at), contents.source);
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
  Markup html;
  add_head(html);
  html.add("<body>{}\n", hatch_patterns());
  add_overview(html, contents);
  html.add("<main>");
  for (std::size_t i = 0; i < contents.records.size(); ++i) {
    const DeviceRecord& record = contents.records[i];
    html.add("{}", device_section(record, findings_of(contents.findings, record.status.device.id), i));
  }
  html.add("<section id=\"host\"><h2>Host settings</h2>{}</section></main>\n",
           findings_list(findings_of(contents.findings, "")));
  html.add("<div id=\"tip\" role=\"status\" hidden></div>\n<script>");
  html.add_asset(page_script);
  html.add("</script></body></html>\n");
  return html.text();
}

}  // namespace copyplan::report
