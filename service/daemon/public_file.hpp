#pragma once

#include <filesystem>
#include <string_view>

namespace copyplan {

// Replaces a file that other users read, by way of a hidden one. Returns the error number, or zero.
int replace_public_file(const std::filesystem::path& path, std::string_view text);

}  // namespace copyplan
