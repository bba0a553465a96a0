#include "trace/importers/chrome_json.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <istream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace copyplan::trace {
namespace {

// The parser keeps all that it has read since the last string or number.
constexpr Bytes longest_value = 8 * MiB;
constexpr std::size_t deepest_nesting = 64;
constexpr std::size_t most_named_devices = 1024;

// Every 64-bit integer is exact in it, as are the nanoseconds of a Unix time in microseconds.
using Number = long double;

std::int64_t rounded(Number number) { return std::llround(std::clamp<Number>(number, -4.5e18L, 4.5e18L)); }

// What a value is inside of.
enum class Place { document, top, events, event, arguments, devices, device, other };

class ChromeParser {
 public:
  ChromeParser(InputFile& input, const ChromeHandlers& handlers) : input_{input}, handlers_{handlers} {}

  ChromeFile read() {
    std::istream stream{&input_};
    input_.allow(longest_value);
    while (!nlohmann::json::sax_parse(stream, this)) resume();
    return std::move(file_);
  }

  // What nlohmann's parser calls.
  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool binary(nlohmann::json::binary_t& /*value*/) { return true; }
  bool number_integer(std::int64_t value) { return number(static_cast<Number>(value)); }
  bool number_unsigned(std::uint64_t value) { return number(static_cast<Number>(value)); }
  bool number_float(double value, const std::string& /*text*/) { return number(value); }
  bool start_object(std::size_t /*size*/) { return enter(object_place()); }
  bool start_array(std::size_t /*size*/) { return enter(array_place()); }
  bool end_array() { return leave(); }
  bool end_object() { return leave(); }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const std::exception& /*error*/) {
    return false;
  }

  bool key(std::string& text) {
    input_.allow(longest_value);
    key_ = text;
    return true;
  }

  bool string(std::string& text) {
    input_.allow(longest_value);
    if (std::string* member = text_member()) {
      *member = text;
    } else if (places_.back() == Place::event || places_.back() == Place::arguments) {
      // ROCm's sizes, and the threads of early versions, are numbers in strings.
      double value = 0;
      const char* const end = text.data() + text.size();
      if (!text.empty() && std::from_chars(text.data(), end, value).ptr == end && std::isfinite(value))
        return number(value);
      if (is("pid") || is("tid")) return number(static_cast<Number>(std::hash<std::string>{}(text) >> 8));
    }
    return true;
  }

 private:
  bool is(std::string_view key) const { return key_ == key; }

  std::string* text_member() {
    const Place place = places_.back();
    if (place == Place::event && is("ph")) return &event_.phase;
    if (place == Place::event && is("cat")) return &event_.category;
    if (place == Place::event && is("name")) return &event_.name;
    return (place == Place::arguments || place == Place::device) && is("name") ? &event_.label : nullptr;
  }

  bool number(Number value) {
    input_.allow(longest_value);
    if (places_.back() == Place::event) {
      if (is("pid")) event_.process = rounded(value);
      if (is("tid")) event_.thread = rounded(value);
      if (is("ts")) event_.start = rounded(value * 1000);
      if (is("dur")) event_.length = rounded(value * 1000);
    } else if (places_.back() == Place::arguments) {
      if (is("correlation")) event_.correlation = rounded(value);
      if (is("device")) event_.device = rounded(value);
      if (is("bytes") || is("size")) event_.bytes = rounded(value);
      if (is("kind")) event_.copy_kind = rounded(value);
    } else if (places_.back() == Place::device && is("id")) {
      event_.device = rounded(value);
    }
    return true;
  }

  Place object_place() const {
    if (places_.back() == Place::document) return Place::top;
    if (places_.back() == Place::events) return Place::event;
    if (places_.back() == Place::devices) return Place::device;
    return places_.back() == Place::event && is("args") ? Place::arguments : Place::other;
  }

  // The events may also be the whole document.
  Place array_place() {
    if (places_.back() == Place::document) return Place::events;
    if (places_.back() != Place::top) return Place::other;
    if (is("traceEvents")) return Place::events;
    return is("deviceProperties") ? Place::devices : Place::other;
  }

  bool enter(Place place) {
    if (places_.size() > deepest_nesting) {
      throw Exception{Failure::bad_input,
                      fmt::format("it nests more than {} deep at {}", deepest_nesting, input_.place())};
    }
    if (place == Place::event || place == Place::device) event_ = {};
    if (place == Place::events && places_.back() == Place::top) file_.has_events = true;
    places_.push_back(place);
    return true;
  }

  bool leave() {
    const Place place = places_.back();
    places_.pop_back();
    if (place == Place::event) take_event();
    if (place == Place::device && file_.device_names.size() < most_named_devices)
      file_.device_names[event_.device.value_or(file_.device_names.size())] = event_.label.substr(0, 256);
    return true;
  }

  void take_event() {
    file_.has_events = file_.has_events || !event_.phase.empty();
    try {
      handlers_.take(event_);
    } catch (const Exception& error) {
      if (error.failure() != Failure::bad_input) throw;
      throw Exception{error.failure(), fmt::format("{}, at {}", error.what(), input_.place())};
    }
  }

  // PyTorch does not escape the names of frames, so a quote or a backslash in one breaks its event. Parsing
  // starts anew at the next event, as though that were the first.
  void resume() {
    const std::string place = input_.place();
    if (input_.ended())
      throw Exception{Failure::bad_input,
                      fmt::format("it is cut short: its JSON ends too soon, at {}", place)};
    if (file_.broken_events++ == 0) file_.first_broken_at = place;
    const bool in_event = std::ranges::count(places_, Place::event) > 0;
    if (!in_event || !handlers_.can_spare_rest(event_) || !skip_to_next_event())
      throw Exception{Failure::bad_input, fmt::format("it is not valid JSON at {}", place)};
    take_event();
    input_.unread(places_[1] == Place::top ? R"({"traceEvents":[{"ph")" : R"([{"ph")");
    places_ = {Place::document};
  }

  bool skip_to_next_event() {
    constexpr std::string_view start = R"({"ph")";
    std::size_t matched = 0;
    for (Bytes skipped = 0; matched < start.size(); ++skipped) {
      const int c = input_.sbumpc();
      if (c == InputFile::traits_type::eof() || c == 0 || skipped > 64 * KiB) return false;
      if (matched == 1 && std::isspace(c) != 0) continue;
      matched = c == start[matched] ? matched + 1 : static_cast<std::size_t>(c == start[0]);
    }
    return true;
  }

  InputFile& input_;
  const ChromeHandlers& handlers_;
  std::vector<Place> places_{Place::document};
  std::string key_;
  ChromeEvent event_;
  ChromeFile file_;
};

}  // namespace

ChromeFile read_chrome_json(InputFile& input, const ChromeHandlers& handlers) {
  return ChromeParser{input, handlers}.read();
}

}  // namespace copyplan::trace
