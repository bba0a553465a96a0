#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include "formats/input_file.hpp"

// Chrome's trace format, as far as PyTorch's profiler uses it.
namespace copyplan::trace {

struct ChromeEvent {
  std::string phase;
  std::string category;
  std::string name;
  std::int64_t process = 0;  // One that is not a number is hashed.
  std::int64_t thread = 0;
  std::optional<std::int64_t> start;  // In nanoseconds.
  std::optional<std::int64_t> length;

  // From its arguments.
  std::string label;
  std::optional<std::int64_t> correlation;
  std::optional<std::int64_t> device;
  std::optional<std::int64_t> bytes;
  std::optional<std::int64_t> copy_kind;
};

struct ChromeFile {
  bool has_events = false;
  std::map<std::int64_t, std::string> device_names;
  std::uint64_t broken_events = 0;
  std::string first_broken_at;
};

struct ChromeHandlers {
  std::function<void(const ChromeEvent&)> take;
  // Whether to go on after an event that stops being JSON, given what came before that point. If so, `take`
  // gets that much.
  std::function<bool(const ChromeEvent&)> can_spare_rest;
};

// Holds one event at a time. Throws bad_input for a file that is cut short or damaged.
ChromeFile read_chrome_json(InputFile& input, const ChromeHandlers& handlers);

}  // namespace copyplan::trace
