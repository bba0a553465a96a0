#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.hpp"

// Values as people write them. Each function throws bad_input with a message that quotes the text; the caller
// adds the option or the line that it came from.
namespace copyplan {

// "15MB", "15 mb" and "15e6" are decimal; "15MiB", "15Mi" and "15M" are binary; "2560*1440*3", "2**20" and
// "128<<10" are arithmetic. With a dtype, the text counts elements and may be a shape: "1x17x80x64" or
// "8x(3,224,224)". The result is from 1 to max_bytes. A text with two readings is refused with both.
Bytes parse_size(std::string_view text, std::string_view dtype = {});

// A size that may be zero, such as a budget.
Bytes parse_budget(std::string_view text);

// The bits in one element of "float32", "torch.half", "uint8", "fp4", "<f4", "CV_8UC3" and so on. A name
// that has two sizes, such as "i8", is refused with both.
int parse_dtype_bits(std::string_view dtype);

// A whole number from 1 up, such as "1000", "15,000", "1e6" or "64*64".
std::uint64_t parse_count(std::string_view text);

// A finite number from 0 up, such as "4", "0.25", "0,25" or "1/4".
double parse_number(std::string_view text);

// "70ms", "0.01 s", "250µs", "2 min", "30d", "0:00:01.25". A bare number is refused.
Seconds parse_time(std::string_view text);

// In bytes a second, above zero: "2.7GB/s", "50 GiB/s", "100 Gbit/s".
double parse_rate(std::string_view text);

// What moving so many bytes took, above zero: a time, a rate, or a timer's output such as "11.6 ms ± 21.1 µs
// per loop".
Seconds parse_observed_time(std::string_view text, Bytes moved);

}  // namespace copyplan
