#include "cli/output_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/replace_file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan::cli {
namespace {

struct FormatMarks {
  std::string_view noun;
  std::string_view ending;
  std::string_view start;  // Of what copyplan writes.
};

// In the order of OutputFormat.
constexpr auto format_marks = std::to_array<FormatMarks>({
    {"a recording", ".trace", R"({"format":"copyplan-recording")"},
    {"a page", ".html", "<!DOCTYPE html>"},
    {"a plot", ".svg", "<svg "},
});

std::filesystem::path resolved_path(const std::string& path) {
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? std::filesystem::path{path} : resolved;
}

// An errno, or zero.
int obstacle_to_writing(const std::string& path) {
  if (const auto descriptor = descriptor_named_by(path)) {
    const int flags = fcntl(*descriptor, F_GETFL);
    return flags < 0 || (flags & O_ACCMODE) == O_RDONLY ? EBADF : 0;
  }
  std::error_code absent;
  const auto status = std::filesystem::status(path, absent);
  if (is_directory(status)) return EISDIR;
  const std::string needed = exists(status) ? path : (resolved_path(path).parent_path() / ".").string();
  return access(needed.c_str(), W_OK) == 0 ? 0 : errno;
}

// The ending is that of the file behind any link, which is the one that would be replaced.
bool has_format(const std::string& path, const FormatMarks& marks) {
  std::string start(marks.start.size(), '\0');
  std::ifstream{path}.read(start.data(), std::ssize(start));
  return start == marks.start || normalise_word(resolved_path(path).string()).ends_with(marks.ending);
}

}  // namespace

OutputFile::OutputFile(std::string_view option, const std::string& path, OutputFormat format)
    : option_{option}, path_{path == "-" ? "/dev/stdout" : path}, format_{format} {}

bool OutputFile::is_standard_output() const { return descriptor_named_by(path_) == STDOUT_FILENO; }

bool OutputFile::is_same_as(const OutputFile& other) const {
  std::error_code absent;
  return std::filesystem::equivalent(path_, other.path_, absent) ||
         resolved_path(path_) == resolved_path(other.path_);
}

void OutputFile::check(const std::vector<std::string>& in_use) const {
  if (const int error = obstacle_to_writing(path_)) {
    throw Exception{Failure::bad_input,
                    fmt::format("{}: cannot write {}: {}", option_, in_quotes(path_), std::strerror(error))};
  }
  std::error_code absent;
  // Nothing is replaced in a stream or a device.
  if (descriptor_named_by(path_) || !std::filesystem::is_regular_file(path_, absent)) return;
  for (const std::string& other : in_use) {
    if (std::filesystem::equivalent(path_, other, absent)) {
      throw Exception{Failure::bad_input,
                      fmt::format("{}: {} is in use here, and would be lost", option_, in_quotes(other))};
    }
  }
  const FormatMarks& marks = format_marks.at(static_cast<std::size_t>(format_));
  if (std::filesystem::is_empty(path_, absent) || has_format(path_, marks)) return;
  throw Exception{Failure::bad_input,
                  fmt::format("{}: {} is not {}, and would be lost; remove it, or use another name", option_,
                              in_quotes(path_), marks.noun)};
}

void OutputFile::write(std::string_view text) const {
  check({});
  static_cast<void>(std::fflush(stdout));  // What has been printed comes first.
  replace_file(path_, text);
}

}  // namespace copyplan::cli
