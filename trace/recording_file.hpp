#pragma once

#include <string>
#include <string_view>

#include "trace/trace.hpp"

// A trace as it is kept, which docs/formats.md describes.
namespace copyplan::trace {

inline constexpr Bytes max_recording_size = 64 * MiB;

// Whether a file that starts so claims to be a recording. Its first 256 bytes are enough.
bool starts_like_recording(std::string_view start);

std::string recording_text(const Trace& trace);

// Throws bad_input, naming the place, for text that is cut short, damaged, too large, or of a later version.
Trace parse_recording(std::string_view text);

}  // namespace copyplan::trace
