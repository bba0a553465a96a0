#include "service/daemon/log.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include <fmt/core.h>

#include "base/text.hpp"
#include "service/inventory.hpp"

namespace copyplan {
namespace {

// The variable alone is not enough: it is inherited by programs whose output goes elsewhere.
bool logs_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat facts {};
  return stream != nullptr && fstat(STDERR_FILENO, &facts) == 0 &&
         stream == fmt::format("{}:{}", facts.st_dev, facts.st_ino);
}

}  // namespace

void log_line(Severity severity, std::string_view text) {
  static const bool journal = logs_to_journal();
  const char* label = severity == Severity::error     ? "error: "
                      : severity == Severity::warning ? "warning: "
                                                      : "";
  const std::string line =
      journal ? fmt::format("<{}>{}\n", static_cast<int>(severity), printable(text))
              : fmt::format("{} {}{}\n", format_timestamp(timestamp_now()), label, printable(text));
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

}  // namespace copyplan
