#include "cli/html/document.hpp"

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

void add_head(Markup& html, std::string_view title) {
  html.add(
      "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'sha256-{}'; "
      "script-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      // Without an icon of its own, a browser asks the server for one.
      "<link rel=\"icon\" href=\"data:,\">\n<title>{}</title>\n<style>",
      policy_hash(page_style_hash), policy_hash(page_script_hash), title);
  html.add_asset(page_style);
  html.add("</style></head>\n");
}

}  // namespace

std::string html_document(std::string_view title, const Markup& body) {
  Markup html;
  add_head(html, title);
  html.add("<body>{}", body);
  html.add("<div id=\"tip\" role=\"status\" hidden></div>\n<script>");
  html.add_asset(page_script);
  html.add("</script></body></html>\n");
  return html.text();
}

void add_figure(Markup& html, std::string_view caption, std::string_view topic, const Frame& frame,
                const Markup& chart) {
  html.add("<figure><figcaption>{}</figcaption>", caption);
  html.add(R"(<svg class="chart" viewBox="0 0 {} {}" tabindex="0" role="img" )", frame.width, frame.height);
  html.add(R"(aria-label="{}: {}. The arrow keys step through the values.">)", caption, topic);
  html.add("{}</svg></figure>\n", chart);
}

void add_tile(Markup& html, std::string_view name, std::string_view value, std::string_view note) {
  html.add(R"(<div><dt>{}</dt><dd>{}</dd><dd class="muted">{}</dd></div>)", name, value, note);
}

}  // namespace copyplan::report
