#include <algorithm>
#include <cmath>

#include "base/parse.hpp"
#include "base/scanner.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

constexpr auto time_units = std::to_array<Synonyms<Real>>({
    {1e-9L, "ns nsec nsecs nanosecond nanoseconds"},
    {1e-6L, "us usec usecs microsecond microseconds"},
    {1e-3L, "ms msec msecs millisecond milliseconds"},
    {1, "s sec secs second seconds"},
    {60, "m min mins minute minutes"},
    {3600, "h hr hrs hour hours"},
    {86400, "d day days"},
    {604800, "w week weeks"},
});

constexpr Real longest_time = 100 * 365 * Real{86400};

Seconds seconds_from(Real total) {
  if (!(total <= longest_time)) throw SyntaxError{"it is over 100 years"};
  return Seconds{static_cast<double>(total)};
}

// "0:00:01.25" as Python prints a timedelta, or "0:01.25" as GNU time does.
Seconds read_clock(std::string_view text) {
  Scanner scanner{text};
  Real total = 0;
  int parts = 0;
  do {
    if (total != std::floor(total)) throw SyntaxError{"only its seconds may have decimals"};
    const LocalNumber number = scanner.local_number();
    const Real count = number.ambiguous() ? number.with_decimal_comma.value_or(0) : number.value();
    if (parts++ > 0 && count >= 60) throw SyntaxError{"its minutes and seconds must be below 60"};
    total = total * 60 + count;
  } while (scanner.take(":"));
  scanner.expect_end();
  if (parts > 3) throw SyntaxError{"a clock has hours, minutes and seconds"};
  const Seconds time = seconds_from(total);
  if (parts == 2 && total > 0 && text.find_first_of(".,") == std::string_view::npos) {
    throw SyntaxError{fmt::format("it may mean {} or {}; write it with units, or as H:MM:SS",
                                  format_time(time), format_time(time * 60))};
  }
  return time;
}

// Parts add up, from the largest unit down: "1h 30min", or "0m0.070s" as a shell prints it.
Seconds read_with_units(std::string_view text) {
  Scanner scanner{text};
  Real total = 0;
  Real last_unit = longest_time;
  do {
    const LocalNumber number = scanner.local_number();
    const std::string_view word = scanner.word();
    if (word.empty()) {
      scanner.expect_end();
      throw SyntaxError{"it has no unit; add one, as in 250us, 70ms or 4s"};
    }
    std::vector<std::string_view> passed;
    const auto unit = look_up<Real>(time_units, word, passed);
    if (!unit) throw SyntaxError{"unknown unit " + in_quotes(word) + "; use ns, us, ms, s, min, h or d"};
    if (*unit >= last_unit) throw SyntaxError{"its units must go from large to small"};
    if (number.ambiguous()) {
      const auto shown = [&](Real count) {
        return format_time(Seconds{static_cast<double>(total + count * *unit)});
      };
      throw SyntaxError{fmt::format("it may mean {} or {}; write it without the comma", shown(number.value()),
                                    shown(number.with_decimal_comma.value_or(0)))};
    }
    total += number.value() * *unit;
    last_unit = *unit;
  } while (!scanner.rest().empty());
  return seconds_from(total);
}

// Ignores the case of `text`.
bool remove_suffix(std::string_view& text, std::string_view suffix) {
  if (text.size() < suffix.size() || normalise_word(text.substr(text.size() - suffix.size())) != suffix)
    return false;
  text.remove_suffix(suffix.size());
  return true;
}

// Unset unless the text ends as a rate does. Rates are often given in bits, so the case of the "b" counts.
std::optional<double> read_rate(std::string_view text) {
  std::string_view amount = trimmed(text);
  const bool ends_in_ps = normalise_word(amount).ends_with("bps") && remove_suffix(amount, "ps");
  if (!ends_in_ps && !remove_suffix(amount, "/s") && !remove_suffix(amount, "/sec")) return std::nullopt;
  amount = trimmed(amount);
  if (remove_suffix(amount, "bit") || remove_suffix(amount, "bits"))
    return static_cast<double>(parse_size(std::string{amount} + "B")) / 8;
  const std::string word = normalise_word(amount);
  if (!word.ends_with('b') && !word.ends_with("byte") && !word.ends_with("bytes"))
    throw SyntaxError{"it needs a unit such as GB/s"};
  const auto bytes = static_cast<double>(parse_size(amount));
  if (!amount.ends_with('b')) return bytes;
  const bool has_capital = amount.find_first_of("KMGTP") != std::string_view::npos;
  if (has_capital == ends_in_ps) return ends_in_ps ? bytes / 8 : bytes;
  throw SyntaxError{fmt::format("it may mean {} or, in bits, {}; write GB/s or Gbit/s", format_rate(bytes),
                                format_rate(bytes / 8))};
}

std::optional<double> rate_in(std::string_view text) {
  return parse_as("rate", text, [&](std::string_view /*normalised*/) { return read_rate(text); });
}

// Without what %timeit, %time, timeit, a shell's time and tqdm print around a time.
std::string_view time_within(std::string_view text) {
  for (const std::string_view tail : spelled("±", "+-", "+/-", " per loop", "/it", "elapsed"))
    text = text.substr(0, text.find(tail));
  if (const std::size_t label = text.rfind(": "); label != std::string_view::npos)
    text.remove_prefix(label + 2);
  text = trimmed(text);
  if (text.starts_with("real")) text.remove_prefix(4);
  return text;
}

}  // namespace

Seconds parse_time(std::string_view text) {
  return parse_as("time", text, [](std::string_view plain) {
    return plain.find(':') == std::string_view::npos ? read_with_units(plain) : read_clock(plain);
  });
}

double parse_rate(std::string_view text) {
  if (const auto rate = rate_in(text)) return *rate;
  throw Exception{Failure::bad_input, "bad rate " + in_quotes(text) + ": it needs a unit such as GB/s"};
}

Seconds parse_observed_time(std::string_view text, Bytes moved) {
  const std::string_view figure = time_within(text);
  const auto rate = figure.empty() ? std::nullopt : rate_in(figure);
  const Seconds time =
      rate ? Seconds{static_cast<double>(moved) / *rate} : parse_time(figure.empty() ? text : figure);
  if (time <= Seconds{}) throw Exception{Failure::bad_input, in_quotes(text) + " is no time at all"};
  return time;
}

}  // namespace copyplan
