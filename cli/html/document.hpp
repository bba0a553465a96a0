#pragma once

#include <string>
#include <string_view>

#include "cli/html/canvas.hpp"

// What the pages share.
namespace copyplan::report {

// The files of assets/, compiled in, and the SHA-256 of what the page embeds, in hexadecimal.
extern const std::string_view chart_style;
extern const std::string_view page_style;  // With chart_style, and that of a trace.
extern const std::string_view page_style_hash;
extern const std::string_view page_script;
extern const std::string_view page_script_hash;

// With the style, the script, and a policy that admits no others.
std::string html_document(std::string_view title, const Markup& body);

void add_figure(Markup& html, std::string_view caption, std::string_view topic, const Frame& frame,
                const Markup& chart);

// Inside a <dl class="tiles">.
void add_tile(Markup& html, std::string_view name, std::string_view value, std::string_view note);

}  // namespace copyplan::report
