#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"

// Values as people read them, whatever the locale.
namespace copyplan {

// "15,000,000".
std::string format_count(std::uint64_t count);

// Binary where that is exact and short ("512 KiB"), else decimal to three digits ("15.4 MB", "64 B").
std::string format_size(Bytes size);

// To three digits: "7.25 µs", "520 µs", "4.4 ms", "12.5 s", "3 h".
std::string format_time(Seconds time);

// "29.1 GB/s".
std::string format_rate(double bytes_per_second);
std::string format_rate(Bytes size, Seconds time);

// "3.6x".
std::string format_ratio(double ratio);

// "2.5%", from 0.025.
std::string format_percent(double fraction);

// "2026-01-31T09:30:00Z", and back from any time of RFC 3339.
std::string format_timestamp(Timestamp time);
std::optional<Timestamp> timestamp_from(std::string_view text);

// Foreign text made safe for one line of a terminal or log: control characters, marks that reorder text and
// bytes that are not UTF-8 become escapes such as \x1b. All else is kept.
std::string printable(std::string_view text);

// For messages: printable, in double quotes, and cut short if it is long.
std::string in_quotes(std::string_view text);

struct Utf8Character {
  char32_t code = 0;
  std::size_t length = 0;  // Zero if the text does not start with a valid character.
};
Utf8Character first_character(std::string_view text);

// The length of the UTF-8 character that `text` starts with, or zero if it starts with none.
inline std::size_t utf8_length(std::string_view text) { return first_character(text).length; }

}  // namespace copyplan
