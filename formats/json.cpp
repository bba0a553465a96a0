#include "formats/json.hpp"

#include <algorithm>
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

// The library's own builder has no limit on depth, and lets the last of two equal keys win.
class BoundedBuilder {
 public:
  BoundedBuilder(Json& root, std::string_view text, std::size_t max_depth)
      : root_{root}, text_{text}, max_depth_{max_depth} {}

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
    throw Exception{Failure::bad_input,
                    fmt::format("not valid JSON at {}: {}",
                                line_and_column(text_, std::max<std::size_t>(position, 1) - 1),
                                parser_complaint(error.what()))};
  }

 private:
  Json& place(Json value) {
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
  std::size_t max_depth_;
  std::vector<Json*> open_;
  Json* member_ = nullptr;
};

}  // namespace

Json parse_json(std::string_view text, const JsonLimits& limits) {
  if (text.size() > limits.max_size) {
    throw Exception{Failure::bad_input,
                    "the JSON is larger than the limit of " + format_size(limits.max_size)};
  }
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
    throw Exception{Failure::bad_input, "the JSON is in UTF-16; save it as UTF-8"};
  }
  // The library would take it for the end of the text.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    throw Exception{Failure::bad_input,
                    fmt::format("not valid JSON at {}: a NUL byte", line_and_column(text, nul))};
  }
  Json root;
  BoundedBuilder builder{root, text, limits.max_depth};
  Json::sax_parse(text.begin(), text.end(), &builder);
  return root;
}

std::string dump_json(const Json& value, bool indented) {
  return value.dump(indented ? 2 : -1, ' ', true, Json::error_handler_t::replace);
}

}  // namespace copyplan
