#include "cli/output_file.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan::cli {
namespace {

[[noreturn]] void refuse_output(Failure failure, const std::string& path, int error) {
  throw Exception{failure, fmt::format("cannot write {}: {}", in_quotes(path), std::strerror(error))};
}

std::filesystem::path resolved_path(const std::string& path) {
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? std::filesystem::path{path} : resolved;
}

std::filesystem::file_status status_of_output(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::status(path, ignored);
}

// Returns errno, or 0.
int write_whole_file(const std::string& path, const char* mode, std::string_view text) {
  std::FILE* file = std::fopen(path.c_str(), mode);
  if (!file) return errno;
  const int error = std::fwrite(text.data(), 1, text.size(), file) == text.size() ? 0 : errno;
  return std::fclose(file) == 0 || error != 0 ? error : errno;
}

}  // namespace

void check_output_file(const std::string& path) {
  const auto status = status_of_output(path);
  if (is_directory(status)) refuse_output(Failure::bad_input, path, EISDIR);
  if (exists(status) && access(path.c_str(), W_OK) != 0) refuse_output(Failure::bad_input, path, errno);
  if (!is_other(status) && access((resolved_path(path).parent_path() / ".").c_str(), W_OK) != 0)
    refuse_output(Failure::bad_input, path, errno);
}

void write_output_file(const std::string& path, std::string_view text) {
  const auto status = status_of_output(path);
  if (is_other(status)) {
    if (const int error = write_whole_file(path, "we", text)) refuse_output(Failure::failed, path, error);
    return;
  }
  const std::filesystem::path target = resolved_path(path);
  const std::string draft = target.parent_path() / fmt::format(".copyplan-{}.new", getpid());
  int error = write_whole_file(draft, "wxe", text);
  std::error_code ignored;
  if (error == 0 && exists(status)) std::filesystem::permissions(draft, status.permissions(), ignored);
  if (error == 0 && std::rename(draft.c_str(), target.c_str()) != 0) error = errno;
  if (error == 0) return;
  std::filesystem::remove(draft, ignored);
  refuse_output(Failure::failed, path, error);
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code ignored;
  return std::filesystem::equivalent(one, other, ignored) || resolved_path(one) == resolved_path(other);
}

}  // namespace copyplan::cli
