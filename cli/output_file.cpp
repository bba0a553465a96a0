#include "cli/output_file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan::cli {
namespace {

std::filesystem::path resolved_path(const std::string& path) {
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? std::filesystem::path{path} : resolved;
}

// An errno, or zero.
int obstacle_to_writing(const std::string& path) {
  std::error_code absent;
  const auto status = std::filesystem::status(path, absent);
  if (is_directory(status)) return EISDIR;
  const std::string needed = exists(status) ? path : (resolved_path(path).parent_path() / ".").string();
  return access(needed.c_str(), W_OK) == 0 ? 0 : errno;
}

}  // namespace

void check_output_file(const std::string& path) {
  if (const int error = obstacle_to_writing(path)) {
    throw Exception{Failure::bad_input,
                    fmt::format("cannot write {}: {}", in_quotes(path), std::strerror(error))};
  }
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code absent;
  return std::filesystem::equivalent(one, other, absent) || resolved_path(one) == resolved_path(other);
}

}  // namespace copyplan::cli
