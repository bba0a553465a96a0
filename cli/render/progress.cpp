#include "cli/render/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan::cli {
namespace {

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
