#pragma once

#include <string_view>

// The files of assets/, compiled in, and the SHA-256 of what the page embeds, in hexadecimal.
namespace copyplan::report {

extern const std::string_view chart_style;
extern const std::string_view page_style;  // With chart_style, and that of a trace.
extern const std::string_view page_style_hash;
extern const std::string_view page_script;
extern const std::string_view page_script_hash;

}  // namespace copyplan::report
