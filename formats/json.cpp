#include "formats/json.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/field.hpp"

namespace copyplan {
namespace {

std::string line_and_column(std::string_view text, std::size_t offset) {
  const std::string_view before = text.substr(0, offset);
  return fmt::format("line {}, column {}", std::count(before.begin(), before.end(), '\n') + 1,
                     before.size() - (before.rfind('\n') + 1) + 1);
}

// From a place in the joined parts to that in their text.
std::size_t offset_in(std::string_view text, std::span<const std::string_view> parts, std::size_t offset) {
  for (; parts.size() > 1 && offset >= parts.front().size(); parts = parts.subspan(1))
    offset -= parts.front().size();
  return static_cast<std::size_t>(parts.front().data() - text.data()) + offset;
}

// From the leaves up, since an empty container is destroyed without allocating.
void empty_out(Json& value) noexcept {
  if (auto* items = value.get_ptr<Json::array_t*>()) {
    for (Json& item : *items) empty_out(item);
    items->clear();
  } else if (auto* members = value.get_ptr<Json::object_t*>()) {
    for (auto& member : *members) empty_out(member.second);
    members->clear();
  }
}

// The library's own words, without its prefix and the token that it quotes at any length.
std::string parser_complaint(std::string_view what) {
  for (const std::string_view prefix_end : {" - ", "] "}) {
    const std::size_t place = what.find(prefix_end);
    if (place == std::string_view::npos) continue;
    what.remove_prefix(place + prefix_end.size());
    break;
  }
  return printable(what.substr(0, std::min<std::size_t>(what.find("; last read"), 120)));
}

// The library's own builder has no limit on depth or size, and lets the last of two equal keys win.
class BoundedBuilder {
 public:
  BoundedBuilder(Json& root, std::string_view text, std::span<const std::string_view> parts,
                 std::size_t max_depth, std::size_t max_values)
      : root_{root}, text_{text}, parts_{parts}, max_depth_{max_depth}, max_values_{max_values} {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }

  bool key(std::string& name) {
    const auto [member, added] = open_.back()->get_ref<Json::object_t&>().try_emplace(name);
    if (!added) Field{root_, *open_.back()}.refuse("the key " + in_quotes(name) + " appears twice");
    member_ = &member->second;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& error) {
    throw Exception{
        Failure::bad_input,
        fmt::format("not valid JSON at {}: {}",
                    line_and_column(text_, offset_in(text_, parts_, std::max<std::size_t>(position, 1) - 1)),
                    parser_complaint(error.what()))};
  }

 private:
  Json& place(Json value) {
    if (++values_ > max_values_) {
      Field{root_, *open_.back()}.refuse(
          fmt::format("the JSON has more than {} values here", format_count(max_values_)));
    }
    if (open_.empty()) return root_ = std::move(value);
    if (open_.back()->is_object()) return *member_ = std::move(value);
    return open_.back()->get_ref<Json::array_t&>().emplace_back(std::move(value));
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  bool open(Json::value_t kind) {
    open_.push_back(&place(Json(kind)));
    if (open_.size() > max_depth_) {
      Field{root_, *open_.back()}.refuse(fmt::format("the JSON is nested more than {} deep", max_depth_));
    }
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json& root_;
  std::string_view text_;
  std::span<const std::string_view> parts_;
  std::size_t max_depth_;
  std::size_t max_values_;
  std::size_t values_ = 0;
  std::vector<Json*> open_;
  Json* member_ = nullptr;
};

bool is_list_of_objects(const Json& value) {
  return value.is_array() && !value.empty() && value[0].is_object();
}

void append_in_lines(std::string& text, const Json& value) {
  if (!is_list_of_objects(value) &&
      !(value.is_object() && std::any_of(value.begin(), value.end(), is_list_of_objects))) {
    text += dump_json(value);
    return;
  }
  text += value.is_array() ? '[' : '{';
  for (const auto& item : value.items()) {
    text += value.is_array() ? "\n" : dump_json(item.key()) + ':';
    append_in_lines(text, item.value());
    text += ',';
  }
  text.back() = value.is_array() ? ']' : '}';
}

}  // namespace

JsonReleaser::~JsonReleaser() { empty_out(value_); }

Json parse_json(std::string_view text, const JsonLimits& limits) {
  return parse_json_parts(text, {&text, 1}, limits, std::numeric_limits<std::size_t>::max());
}

Json parse_json_parts(std::string_view text, std::span<const std::string_view> parts,
                      const JsonLimits& limits, std::size_t max_values) {
  if (text.size() > limits.max_size) {
    throw Exception{Failure::bad_input,
                    "the JSON is larger than the limit of " + format_size(limits.max_size)};
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Exception{Failure::bad_input, "the JSON is in UTF-16; save it as UTF-8"};
  }
  std::string joined;
  if (parts.size() > 1) {
    for (const std::string_view part : parts) joined += part;
  }
  const std::string_view document = parts.size() > 1 ? joined : parts.front();
  // The library would take it for the end of the text.
  if (const std::size_t nul = document.find('\0'); nul != std::string_view::npos) {
    throw Exception{Failure::bad_input, fmt::format("not valid JSON at {}: a NUL byte",
                                                    line_and_column(text, offset_in(text, parts, nul)))};
  }
  Json root;
  const JsonReleaser unless_moved{root};
  BoundedBuilder builder{root, text, parts, limits.max_depth, max_values};
  Json::sax_parse(document.begin(), document.end(), &builder);
  return std::exchange(root, nullptr);
}

std::string dump_json(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', true, Json::error_handler_t::replace);
}

std::string dump_json_file(const Json& header, const Json& body) {
  std::string text = dump_json(header);
  text.pop_back();
  const std::size_t joint = text.size();
  append_in_lines(text, body);
  text[joint] = ',';
  return text + '\n';
}

Json rounded_json(double number, int digits) {
  if (!std::isfinite(number)) return nullptr;
  if (digits < std::numeric_limits<double>::digits10 && std::abs(number) >= 1e-12) {
    // Powers of ten up to 1e22 are exact, so the quotient is the double nearest to the rounded decimal.
    const double least = std::pow(10.0, digits - 1);
    double scale = 1;
    while (std::abs(number) * scale < least) scale *= 10;
    number = std::rint(number * scale) / scale;
  }
  const bool whole = number == std::floor(number) && std::abs(number) <= static_cast<double>(max_bytes);
  return whole ? Json(static_cast<std::int64_t>(number)) : Json(number);
}

}  // namespace copyplan
