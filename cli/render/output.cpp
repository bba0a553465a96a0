#include "cli/render/output.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include <fmt/format.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan::cli {
namespace {

constexpr std::size_t comfortable_width = 100;
constexpr std::size_t narrowest_width = 60;

thread_local std::string* capture = nullptr;
thread_local int wrapped_stream = STDOUT_FILENO;

[[noreturn]] void fail_to_write() {
  throw Exception{Failure::failed, fmt::format("cannot write to standard output: {}", std::strerror(errno))};
}

// Whether the word is the unit of a figure such as "520 µs", which must stay on the figure's line.
bool is_unit_after(std::string_view before, std::string_view word) {
  if (before.empty() || before.back() < '0' || before.back() > '9') return false;
  const std::string_view bare = word.substr(0, word.find_first_of(".,;:)/"));
  return bare == "s" || bare == "ms" || bare == "µs" || bare == "ns" ||
         (bare.size() <= 3 && bare.ends_with('B'));
}

std::vector<std::string> unbreakable_runs(std::string_view text) {
  std::vector<std::string> runs;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, text.find(' '));
    text.remove_prefix(std::min(text.size(), word.size() + 1));
    if (!runs.empty() && is_unit_after(runs.back(), word)) {
      runs.back().append(" ").append(word);
    } else {
      runs.emplace_back(word);
    }
  }
  return runs;
}

constexpr int bar_cells = 24;
constexpr const char* erase_line = "\r\x1b[K";

bool stderr_can_redraw() {
  const char* term = std::getenv("TERM");
  return isatty(STDERR_FILENO) == 1 && (term == nullptr || std::string_view{term} != "dumb");
}

// A bar that wraps cannot be erased. No character takes more cells than bytes, so bytes are a safe measure.
std::string_view fit_terminal(std::string_view line) {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  std::size_t end = known ? size.ws_col - 1 : 79;
  while (end > 0 && end < line.size() && utf8_length(line.substr(end)) == 0) --end;
  return line.substr(0, end);
}

}  // namespace

std::string captured_output(const std::function<void()>& print) {
  std::string text;
  capture = &text;
  try {
    print();
  } catch (...) {
    capture = nullptr;
    throw;
  }
  capture = nullptr;
  return text;
}

void print_verbatim(std::string_view text) {
  if (capture != nullptr) {
    capture->append(text);
  } else if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) {
    fail_to_write();
  }
}

void print_line(std::string_view text) { print_verbatim(printable(text) + '\n'); }

void print_heading(std::string_view text) { print_verbatim('\n' + printable(text) + '\n'); }

void print_json(const Json& value) { print_verbatim(dump_json(value, true) + '\n'); }

std::string wrapped(std::string_view lead, std::string_view text) {
  const std::size_t limit = line_width();
  std::string lines;
  std::string line = printable(lead);
  const std::size_t indent = width_of(line);
  bool has_words = false;
  for (const std::string& run : unbreakable_runs(printable(text))) {
    if (has_words && width_of(line) + 1 + width_of(run) > limit) {
      lines += line + '\n';
      line.assign(indent, ' ');
    } else if (has_words) {
      line += ' ';
    }
    line += run;
    has_words = true;
  }
  return lines + line + '\n';
}

void print_wrapped(std::string_view lead, std::string_view text) { print_verbatim(wrapped(lead, text)); }

void print_notice(std::string_view text) {
  std::fflush(stdout);  // Keeps the order where both streams go to one place.
  std::fprintf(stderr, "copyplan: %s\n", printable(text).c_str());
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail_to_write();
}

std::size_t line_width() {
  winsize size{};
  if (capture != nullptr || ioctl(wrapped_stream, TIOCGWINSZ, &size) != 0 || size.ws_col == 0)
    return comfortable_width;
  return std::clamp<std::size_t>(size.ws_col, narrowest_width, comfortable_width);
}

void wrap_for_standard_error() { wrapped_stream = STDERR_FILENO; }

std::size_t width_of(std::string_view text) {
  return std::count_if(text.begin(), text.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

std::string title_of(const Device& device) {
  std::string_view kind;
  if (device.kind == DeviceKind::integrated) kind = ", an integrated GPU";
  if (device.kind == DeviceKind::cpu) kind = ", a CPU";
  return fmt::format("{} ({}{})", label_of(device), device.name, kind);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", format_count(count), noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& parts, std::string_view separator) {
  return fmt::to_string(fmt::join(parts, separator));
}

std::string csv_text(std::string_view text) {
  std::string safe = printable(text);
  // A spreadsheet runs a field that starts with one of these, quoted or not.
  const std::size_t first = safe.find_first_not_of(' ');
  if (first != std::string::npos && std::string_view{"=+-@"}.find(safe[first]) != std::string_view::npos) {
    safe.insert(0, 1, '\'');
  }
  // Some locales split fields at semicolons.
  if (safe.find_first_of("\",;") == std::string::npos) return safe;
  std::string quoted = "\"";
  for (const char byte : safe) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

Table::Table(const std::vector<std::string_view>& headings) : rows_(1) {
  for (const std::string_view heading : headings) {
    right_aligned_.push_back(heading.starts_with('>'));
    rows_[0].emplace_back(heading.substr(heading.starts_with('>') ? 1 : 0));
  }
}

void Table::add(std::vector<std::string> cells) {
  cells.resize(right_aligned_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

void Table::print(std::string_view indent) const {
  std::vector<std::size_t> widths(right_aligned_.size());
  for (std::size_t column = 0; column < widths.size(); ++column) {
    for (std::size_t row = 1; row < rows_.size(); ++row) {
      widths[column] = std::max(widths[column], width_of(rows_[row][column]));
    }
    if (widths[column] > 0) widths[column] = std::max(widths[column], width_of(rows_[0][column]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] == 0) continue;
      const std::string padding(widths[column] - width_of(row[column]), ' ');
      line += (right_aligned_[column] ? padding + row[column] : row[column] + padding) + "  ";
    }
    line.erase(line.find_last_not_of(' ') + 1);
    if (!line.empty()) print_line(std::string{indent} + line);
  }
}

ProgressDisplay::ProgressDisplay() : on_terminal_{stderr_can_redraw()} {}

void ProgressDisplay::show(std::string_view task, double fraction, std::string_view activity) {
  const int percent = fraction > 0 ? static_cast<int>(std::min(fraction, 1.0) * 100) : 0;
  if (on_terminal_) {
    const std::string done(percent * bar_cells / 100, '#');
    const std::string line =
        printable(fmt::format("{} [{:-<{}}] {:3}% {}", task, done, bar_cells, percent, activity));
    std::fputs(fmt::format("{}{}", erase_line, fit_terminal(line)).c_str(), stderr);
    bar_drawn_ = true;
  } else if (task != task_ || percent / 10 != tenth_) {
    const auto line = fmt::format("{}: {}%{}{}", task, percent, activity.empty() ? "" : ", ", activity);
    std::fprintf(stderr, "%s\n", printable(line).c_str());
    task_ = task;
    tenth_ = percent / 10;
  }
}

void ProgressDisplay::clear() {
  if (bar_drawn_) std::fputs(erase_line, stderr);
  bar_drawn_ = false;
}

}  // namespace copyplan::cli
