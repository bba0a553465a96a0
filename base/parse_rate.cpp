#include <algorithm>
#include <optional>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/names.hpp"
#include "base/numeral.hpp"
#include "base/parse.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

bool ends_with_word(std::string_view text, std::string_view lower) {
  const auto same = [](char letter, char wanted) { return letter == wanted || letter == wanted - 'a' + 'A'; };
  return text.size() >= lower.size() &&
         std::ranges::equal(text.substr(text.size() - lower.size()), lower, same);
}

// The "2.7GB" of "2.7GB/s", if the text is a rate.
std::optional<std::string_view> amount_per_second(std::string_view text) {
  text = trimmed(text);
  for (const std::string_view ending : spelled("/s", "/sec", "/second", " per second")) {
    if (ends_with_word(text, ending)) return trimmed(text.substr(0, text.size() - ending.size()));
  }
  if (ends_with_word(text, "bps")) return text.substr(0, text.size() - 2);
  return std::nullopt;
}

// Unlike sizes, rates are often given in bits, so the case of the "b" counts.
double bytes_in(std::string_view amount, bool ends_in_ps) {
  for (const std::string_view bits : spelled("bit", "bits")) {
    if (!ends_with_word(amount, bits)) continue;
    return static_cast<double>(parse_size(std::string{amount.substr(0, amount.size() - bits.size())} + "B")) /
           8;
  }
  const bool in_bytes = std::ranges::any_of(
      spelled("b", "byte", "bytes"), [&](std::string_view unit) { return ends_with_word(amount, unit); });
  if (!in_bytes) throw Unreadable{"it needs a unit such as GB/s"};
  const auto bytes = static_cast<double>(parse_size(amount));
  if (!amount.ends_with('b')) return bytes;
  const bool has_capital =
      std::ranges::any_of(amount, [](char letter) { return letter >= 'F' && letter <= 'Z'; });
  if (has_capital && ends_in_ps) return bytes / 8;
  if (!has_capital && !ends_in_ps) return bytes;
  throw Unreadable{fmt::format("it may mean {} or, in bits, {}; write GB/s or Gbit/s", format_rate(bytes),
                               format_rate(bytes / 8))};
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

double parse_rate(std::string_view text) {
  std::string reason = "it needs a unit such as GB/s";
  try {
    if (const auto amount = amount_per_second(text))
      return bytes_in(*amount, ends_with_word(trimmed(text), "ps"));
  } catch (const Unreadable& problem) {
    reason = problem.reason;
  } catch (const Exception& error) {
    reason = error.what();
  }
  throw Exception{Failure::bad_input, fmt::format("bad rate {}: {}", in_quotes(text), reason)};
}

Seconds parse_observed_time(std::string_view text, Bytes moved) {
  const std::string_view figure = time_within(text);
  const Seconds time = amount_per_second(figure) ? Seconds{static_cast<double>(moved) / parse_rate(figure)}
                                                 : parse_time(figure.empty() ? text : figure);
  if (time <= Seconds{}) throw Exception{Failure::bad_input, in_quotes(text) + " is no time at all"};
  return time;
}

}  // namespace copyplan
