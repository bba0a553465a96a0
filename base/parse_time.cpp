#include <array>
#include <cmath>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/numeral.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

struct TimeUnit {
  Real seconds;
  std::array<std::string_view, 3> spellings;  // The longer two may take an "s".
};

constexpr auto time_units = std::to_array<TimeUnit>({
    {1e-9L, {"ns", "nsec", "nanosecond"}},
    {1e-6L, {"us", "usec", "microsecond"}},
    {1e-3L, {"ms", "msec", "millisecond"}},
    {1, {"s", "sec", "second"}},
    {60, {"m", "min", "minute"}},
    {3600, {"h", "hr", "hour"}},
    {86400, {"d", "day", "day"}},
    {604800, {"w", "wk", "week"}},
});

Real seconds_in(std::string_view word) {
  const std::string_view singular =
      word.size() > 2 && word.ends_with('s') ? word.substr(0, word.size() - 1) : word;
  for (const TimeUnit& unit : time_units) {
    if (word == unit.spellings[0] || singular == unit.spellings[1] || singular == unit.spellings[2]) {
      return unit.seconds;
    }
  }
  throw Unreadable{"unknown unit " + in_quotes(word) + "; use ns, us, ms, s, min, h or d"};
}

constexpr Real longest = 100 * 365 * Real{86400};

// "0:00:01.25" as Python prints a timedelta, or "0:01.25" as GNU time does.
Seconds read_clock(std::string_view plain) {
  Real total = 0;
  int parts = 0;
  std::string_view part;
  for (std::size_t start = 0; start <= plain.size(); start += part.size() + 1) {
    if (total != std::floor(total)) throw Unreadable{"only its seconds may have decimals"};
    part = plain.substr(start, plain.find(':', start) - start);
    Scanner scanner{part, part.find(',') == std::string_view::npos ? DecimalMark::point : DecimalMark::comma};
    const Real count = scanner.numeral();
    scanner.expect_end();
    if (parts++ > 0 && count >= 60) throw Unreadable{"its minutes and seconds must be below 60"};
    total = total * 60 + count;
  }
  if (parts > 3) throw Unreadable{"a clock has hours, minutes and seconds"};
  if (!(total <= longest)) throw Unreadable{"it is over 100 years"};
  const Seconds time{static_cast<double>(total)};
  if (parts == 2 && total > 0 && plain.find_first_of(".,") == std::string_view::npos) {
    throw Unreadable{fmt::format("it may mean {} or {}; write it with units, or as H:MM:SS",
                                 format_time(time), format_time(time * 60))};
  }
  return time;
}

// Parts add up, from the largest unit down: "1h 30min", or "0m0.070s" as a shell prints it.
Seconds add_up_time(Scanner& scanner) {
  Real total = 0;
  Real last_unit = longest;
  do {
    const Real count = scanner.numeral();
    const std::string_view word = scanner.next_word();
    if (word.empty()) {
      scanner.expect_end();
      throw Unreadable{"it has no unit; add one, as in 250us, 70ms or 4s"};
    }
    const Real unit = seconds_in(word);
    if (unit >= last_unit) throw Unreadable{"its units must go from large to small"};
    scanner.take(word);
    total += count * unit;
    last_unit = unit;
  } while (!scanner.at_end());
  if (!(total <= longest)) throw Unreadable{"it is over 100 years"};
  return Seconds{static_cast<double>(total)};
}

}  // namespace

Seconds parse_time(std::string_view text) {
  try {
    const std::string plain = plain_spelling(text);
    if (plain.find(':') != std::string::npos) return read_clock(plain);
    Scanner by_point{plain, DecimalMark::point};
    const Seconds time = add_up_time(by_point);
    if (!by_point.met_open_comma()) return time;
    Scanner by_comma{plain, DecimalMark::comma};
    throw Unreadable{fmt::format("it may mean {} or {}; write it without the comma", format_time(time),
                                 format_time(add_up_time(by_comma)))};
  } catch (const Unreadable& problem) {
    throw Exception{Failure::bad_input, fmt::format("bad time {}: {}", in_quotes(text), problem.reason)};
  }
}

}  // namespace copyplan
