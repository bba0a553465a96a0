#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>

#include <fmt/core.h>

namespace copyplan {
namespace {

struct Scale {
  double size;
  std::string_view name;
};

// Three significant digits, or all whole ones, without trailing zeros.
std::string three_digits(double value) {
  const double magnitude = std::abs(value);
  if (!(magnitude < 1e15) || (magnitude < 0.1 && magnitude > 0)) return fmt::format("{:.3g}", value);
  if (magnitude >= 99.95) {
    return (value < 0 ? "-" : "") + format_count(static_cast<std::uint64_t>(std::llround(magnitude)));
  }
  const int decimals = magnitude >= 9.995 ? 1 : magnitude >= 0.9995 ? 2 : 3;
  std::array<char, 16> buffer{};
  char* end = std::to_chars(buffer.begin(), buffer.end(), value, std::chars_format::fixed, decimals).ptr;
  while (end[-1] == '0') --end;
  if (end[-1] == '.') --end;
  return {buffer.data(), end};
}

std::string scaled(double value, std::span<const Scale> scales) {
  const Scale* chosen = &scales.front();
  for (const Scale& scale : scales) {
    // What rounds up to a whole unit belongs to it: 1 ms, not 1,000 µs.
    if (std::abs(value) >= scale.size * 0.9995) chosen = &scale;
  }
  return three_digits(value / chosen->size).append(" ").append(chosen->name);
}

constexpr auto decimal_bytes =
    std::to_array<Scale>({{1, "B"}, {1e3, "KB"}, {1e6, "MB"}, {1e9, "GB"}, {1e12, "TB"}, {1e15, "PB"}});

unsigned number_in(std::string_view text, std::size_t first, std::size_t length) {
  unsigned value = 0;
  std::from_chars(text.data() + first, text.data() + first + length, value);
  return value;
}

// "Z", "+05:30" or "-0800".
std::optional<std::chrono::minutes> offset_of_zone(std::string_view zone) {
  if (zone == "Z") return std::chrono::minutes{};
  if (zone.size() < 5 || (zone[0] != '+' && zone[0] != '-')) return std::nullopt;
  const unsigned hours = number_in(zone, 1, 2);
  const unsigned minutes = number_in(zone, zone.size() - 2, 2);
  const std::string canonical = fmt::format("{:02}{}{:02}", hours, zone.size() > 5 ? ":" : "", minutes);
  if (zone.substr(1) != canonical || hours > 23 || minutes > 59) return std::nullopt;
  const std::chrono::minutes offset{hours * 60 + minutes};
  return zone[0] == '-' ? -offset : offset;
}

bool steers_terminal(char32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool reorders = code == 0x061c || code == 0x200e || code == 0x200f ||
                        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return control || reorders || code == 0xfeff;
}

}  // namespace

std::string format_count(std::uint64_t count) {
  std::string text = std::to_string(count);
  for (std::size_t place = text.size(); place > 3; place -= 3) text.insert(place - 3, 1, ',');
  return text;
}

std::string format_size(Bytes size) {
  constexpr auto binary = std::to_array<std::string_view>({"B", "KiB", "MiB", "GiB", "TiB", "PiB"});
  Bytes count = size;
  std::size_t unit = 0;
  for (; count >= 1024 && count % 1024 == 0 && unit + 1 < binary.size(); ++unit) count /= 1024;
  // 128,000 bytes happen to be 125 KiB, but nobody calls them that.
  if (count < 1000 && !(unit == 1 && size % 1000 == 0))
    return std::to_string(count).append(" ").append(binary[unit]);
  return scaled(static_cast<double>(size), decimal_bytes);
}

std::string format_time(Seconds time) {
  if (time == Seconds{}) return "0 s";
  constexpr auto brief = std::to_array<Scale>({{1e-9, "ns"}, {1e-6, "µs"}, {1e-3, "ms"}, {1, "s"}});
  constexpr auto lengthy = std::to_array<Scale>({{60, "min"}, {3600, "h"}, {86400, "d"}});
  return std::abs(time.count()) < 120 ? scaled(time.count(), brief) : scaled(time.count(), lengthy);
}

std::string format_rate(double bytes_per_second) { return scaled(bytes_per_second, decimal_bytes) + "/s"; }

std::string format_rate(Bytes size, Seconds time) {
  return time > Seconds{} ? format_rate(static_cast<double>(size) / time.count()) : "no measurable rate";
}

std::string format_ratio(double ratio) {
  return three_digits(ratio >= 10    ? std::round(ratio)
                      : ratio >= 1.1 ? std::round(ratio * 10) / 10
                                     : std::round(ratio * 100) / 100) +
         'x';
}

std::string format_percent(double fraction) {
  const double percent = fraction * 100;
  // Adding zero turns a negative zero into a plain one.
  return three_digits((std::abs(percent) >= 10 ? std::round(percent) : std::round(percent * 10) / 10) + 0.0) +
         '%';
}

std::string format_timestamp(Timestamp time) {
  const auto day = std::chrono::floor<std::chrono::days>(time);
  const std::chrono::year_month_day date{day};
  const std::chrono::hh_mm_ss clock{time - day};
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count());
}

std::optional<Timestamp> timestamp_from(std::string_view text) {
  using namespace std::chrono;
  constexpr std::size_t clock_end = 19;
  if (text.size() <= clock_end) return std::nullopt;
  const year_month_day date{year{static_cast<int>(number_in(text, 0, 4))}, month{number_in(text, 5, 2)},
                            day{number_in(text, 8, 2)}};
  if (!date.ok()) return std::nullopt;
  const Timestamp time = sys_days{date} + hours{number_in(text, 11, 2)} + minutes{number_in(text, 14, 2)} +
                         seconds{number_in(text, 17, 2)};
  std::string canonical = format_timestamp(time).substr(0, clock_end);
  if (text[10] == ' ') canonical[10] = ' ';
  if (!text.starts_with(canonical)) return std::nullopt;

  std::string_view zone = text.substr(clock_end);
  if (zone.starts_with('.'))
    zone.remove_prefix(std::min(zone.find_first_not_of("0123456789", 1), zone.size()));
  const auto offset = offset_of_zone(zone);
  return offset ? std::optional{time - *offset} : std::nullopt;
}

Utf8Character first_character(std::string_view text) {
  if (text.empty()) return {};
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead >= 0xf8 ? 0 : lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : lead >= 0xc0 ? 2 : 0;
  if (length == 0 || text.size() < length) return {};
  char32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xc0U) != 0x80) return {};
    code = code << 6U | (byte & 0x3fU);
  }
  constexpr auto least = std::to_array<char32_t>({0, 0, 0x80, 0x800, 0x10000});
  if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
  return {code, length};
}

std::string printable(std::string_view text) {
  std::string safe;
  safe.reserve(text.size());
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length > 0 && !steers_terminal(code)) {
      safe += text.substr(0, length);
    } else if (length > 1) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t longest = 80;
  std::size_t kept = 0;
  while (kept < std::min(text.size(), longest))
    kept += std::max<std::size_t>(utf8_length(text.substr(kept)), 1);
  return '"' + printable(text.substr(0, kept)) + (kept < text.size() ? "...\"" : "\"");
}

}  // namespace copyplan
