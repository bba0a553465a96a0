#pragma once

#include <string>
#include <string_view>

#include "cli/html/canvas.hpp"

// What the pages share.
namespace copyplan::report {

// With the style, the script, and a policy that admits no others.
std::string html_document(std::string_view title, const Markup& body);

void add_figure(Markup& html, std::string_view caption, std::string_view topic, const Frame& frame,
                const Markup& chart);

// Inside a <dl class="tiles">.
void add_tile(Markup& html, std::string_view name, std::string_view value, std::string_view note);

}  // namespace copyplan::report
