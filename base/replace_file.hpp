#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace copyplan {

// The descriptor that a name such as /dev/stdout or /dev/fd/3 stands for.
std::optional<int> descriptor_named_by(std::string_view path);

// Writes aside and then renames, so that a full disk or a crash leaves the old file whole. A link is
// followed, and the mode is kept. What cannot be replaced, such as a pipe or a file mounted into a container,
// is written in place, and a named descriptor at its position. Throws bad_input if the path cannot be opened,
// and failed if the writing fails.
void replace_file(const std::string& path, std::string_view text);

}  // namespace copyplan
