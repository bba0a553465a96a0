#include "trace/importers/builder.hpp"

#include <filesystem>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "store/records.hpp"
#include "trace/importers/activity.hpp"
#include "trace/trace.hpp"

namespace copyplan::trace {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view sqlite_signature = "SQLite format 3\0"sv;
constexpr std::string_view how_to_export =
    "it is a report of Nsight Systems, whose format is closed. Export it with "
    "`nsys export --type sqlite FILE`, and analyze the .sqlite file";

[[noreturn]] void refuse_file(std::string_view cause) {
  throw Exception{Failure::bad_input, std::string{cause}};
}

std::uint64_t big_endian(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<unsigned char>(byte);
  return value;
}

Trace read_database(const std::string& path, InputFile& input) {
  if (input.is_gzipped()) refuse_file("it is a gzipped database. Unpack it with `gunzip`");
  std::error_code error;
  const Bytes size = std::filesystem::file_size(path, error);
  if (error) refuse_file("it is a database, which cannot be read from a pipe");
  // SQLite calls every such file malformed. Its header has the size of a page, and their number.
  const std::string_view header = input.peek();
  if (header.size() < 100) refuse_file("it is cut short, within its database header");
  const Bytes page = big_endian(header.substr(16, 2));
  const Bytes whole = (page == 1 ? 64 * KiB : page) * big_endian(header.substr(28, 4));
  if (size < whole)
    refuse_file(
        fmt::format("it is cut short: it has {} of {} bytes", format_count(size), format_count(whole)));
  return read_nsight_export(path);
}

Trace read_any_kind(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) refuse_file("it is a folder. Name the files in it");
  InputFile input{path};
  const std::string_view start = input.peek();
  if (start.starts_with(sqlite_signature)) return read_database(path, input);
  if (starts_like_recording(start)) return parse_recording(input.read_all(max_recording_size));

  const std::size_t first = start.find_first_not_of(" \t\r\n", start.starts_with("\xef\xbb\xbf") ? 3 : 0);
  if (first == std::string_view::npos) refuse_file("it is empty");
  if (start[first] == '{' || start[first] == '[') return read_pytorch_profile(input);
  if (start.starts_with("version https://git-lfs"))
    refuse_file("it is a Git LFS pointer, not the file itself. Fetch that with `git lfs pull`");
  if (start.starts_with("NVIDIA Tegra Profiler Report") || path.ends_with(".nsys-rep") ||
      path.ends_with(".qdrep"))
    refuse_file(how_to_export);
  refuse_file(
      fmt::format("it is not a recording, a PyTorch profile or an Nsight Systems export. It starts with {}",
                  in_quotes(start.substr(0, 16))));
}

}  // namespace

Trace read_trace_file(const std::string& path) {
  const auto named = [&](const std::exception& error) {
    return fmt::format("cannot read {}: {}", printable(path), error.what());
  };
  try {
    Trace trace = read_any_kind(path);
    if (trace.origin != Origin::recording) trace.title = std::filesystem::path{path}.filename();
    return trace;
  } catch (const StoreError& error) {
    if (error.fault() == StoreFault::corrupt) throw;  // It names the file.
    throw Exception{error.failure(), named(error)};
  } catch (const Exception& error) {
    throw Exception{error.failure(), named(error)};
  }
}

}  // namespace copyplan::trace
