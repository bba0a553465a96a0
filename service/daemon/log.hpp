#pragma once

#include <string_view>

namespace copyplan {

// syslog's numbers.
enum class Severity { error = 3, warning = 4, info = 6 };

// One line on standard error, whatever the text holds: with a priority for the journal, else with the time.
void log_line(Severity severity, std::string_view text);

}  // namespace copyplan
