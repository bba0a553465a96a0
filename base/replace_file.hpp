#pragma once

#include <string>
#include <string_view>

namespace copyplan {

// Writes aside and then renames, so that a full disk or a crash leaves the old file whole. A link is
// followed, and the mode is kept. What cannot be replaced, such as a pipe or a file mounted into a container,
// is written in place. Throws bad_input if the path cannot be opened, and failed if the writing fails.
void replace_file(const std::string& path, std::string_view text);

}  // namespace copyplan
