#include "cli/html/markup.hpp"

#include "base/text.hpp"

namespace copyplan::report {

std::string Markup::prepared(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text)) {
    if (c == '<' || c == '>' || c == '&' || c == '"' || c == '\'') {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += c;
    }
    // U+FFFE and U+FFFF are UTF-8, but an XML file that holds one does not open.
    if (escaped.ends_with("\xef\xbf\xbe") || escaped.ends_with("\xef\xbf\xbf")) escaped.back() = '\xbd';
  }
  return escaped;
}

}  // namespace copyplan::report
