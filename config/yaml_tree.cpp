#include "config/yaml_tree.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <sstream>
#include <utility>

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

constexpr std::size_t max_yaml_depth = 8;
constexpr std::size_t max_yaml_weight = 4 << 20;  // Bytes of tree. Aliases can multiply a small file.

YamlPosition place_of(const YAML::Mark& mark) {
  return {std::max(mark.line, 0) + 1, std::max(mark.column, 0) + 1};
}

std::size_t weight_of(const YamlNode& node) {
  std::size_t weight = sizeof node + node.text.size() + node.key.size();
  for (const YamlNode& child : node.children) weight += weight_of(child);
  return weight;
}

// yaml-cpp's own tree hides repeated keys, and can hold cycles.
class TreeBuilder final : public YAML::EventHandler {
 public:
  YamlNode take() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    attach({.place = place_of(mark)}, anchor);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    attach({.kind = YamlNode::Kind::scalar, .place = place_of(mark), .text = value}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) throw YamlError{place_of(mark), "this alias is inside its own anchor"};
    YamlNode copy = found->second;
    copy.place = place_of(mark);
    attach(std::move(copy), YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(YamlNode::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(YamlNode::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Open {
    YamlNode node;
    YAML::anchor_t anchor;
    std::optional<YamlNode> key;
  };

  void open(YamlNode::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == max_yaml_depth) {
      throw YamlError{place_of(mark),
                      fmt::format("nested deeper than the limit of {} levels", max_yaml_depth)};
    }
    open_.push_back({{.kind = kind, .place = place_of(mark)}, anchor});
  }

  void close() {
    Open finished = std::move(open_.back());
    open_.pop_back();
    attach(std::move(finished.node), finished.anchor);
  }

  void attach(YamlNode node, YAML::anchor_t anchor) {
    weight_ += weight_of(node);
    if (weight_ > max_yaml_weight) throw YamlError{node.place, "too many values for a configuration"};
    if (anchor != YAML::NullAnchor) anchored_[anchor] = node;
    if (open_.empty()) {
      root_ = std::move(node);
      return;
    }
    Open& parent = open_.back();
    if (parent.node.kind == YamlNode::Kind::map && !parent.key) {
      check_key(parent.node, node);
      parent.key = std::move(node);
      return;
    }
    if (parent.key) {
      node.key = std::move(parent.key->text);
      node.key_place = parent.key->place;
      // yaml-cpp puts a missing value at whatever comes next.
      if (node.kind == YamlNode::Kind::null) node.place = node.key_place;
      parent.key.reset();
    }
    parent.node.children.push_back(std::move(node));
  }

  static void check_key(const YamlNode& map, const YamlNode& key) {
    if (key.kind != YamlNode::Kind::scalar) throw YamlError{key.place, "expected the name of a key"};
    const auto earlier = std::ranges::find(map.children, key.text, &YamlNode::key);
    if (earlier == map.children.end()) return;
    throw YamlError{key.place, fmt::format("duplicate key {}, first set on line {}", in_quotes(key.text),
                                           earlier->key_place.line)};
  }

  YamlNode root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, YamlNode> anchored_;
  std::size_t weight_ = 0;
};

// yaml-cpp decodes the text, but it takes some control characters for the end of the file, does not know a
// lone CR as a line end, and lets a quote that is never closed run to the end. So this refuses the first,
// gives the text Unix line ends, and closes it with an explicit "...". `last_line` is set to its last line.
std::string prepared_text(std::string_view text, int& last_line) {
  const std::size_t width = text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ? 2 : 1;
  const auto unit_of = [&](char ascii) {
    std::string unit(width, '\0');
    unit[text.starts_with("\xfe\xff") ? 1 : 0] = ascii;
    return unit;
  };
  std::string prepared;
  YamlPosition place;
  for (std::size_t at = 0; at < text.size(); at += width) {
    std::string unit{text.substr(at, width)};
    if (unit == unit_of('\r') && text.substr(at + width).starts_with(unit_of('\n'))) continue;
    if (unit == unit_of('\r')) unit = unit_of('\n');
    const char letter = text.starts_with("\xfe\xff") ? unit.back() : unit.front();
    if (unit == unit_of(letter) && static_cast<unsigned char>(letter) < ' ' && letter != '\n' &&
        letter != '\t')
      throw YamlError{place, "the control character " + in_quotes({&letter, 1}) + " has no place in YAML"};
    prepared += unit;
    last_line = place.line;
    place =
        unit == unit_of('\n') ? YamlPosition{place.line + 1, 1} : YamlPosition{place.line, place.column + 1};
  }
  if (text.size() % width != 0) throw YamlError{place, "the file ends in the middle of a character"};
  for (const char letter : std::string_view{"\n...\n"}) prepared += unit_of(letter);
  return prepared;
}

// yaml-cpp's own words for these are "unknown token" and "illegal map value".
std::optional<YamlError> whitespace_fault(std::string_view text, int last_line) {
  for (int number = 1; !text.empty() && number <= last_line; ++number) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(whole.size() + 1, text.size()));
    const std::string_view line = whole.substr(0, whole.find('#'));
    const auto fault = [&](std::size_t at, const char* what) {
      return YamlError{{number, static_cast<int>(at) + 1}, what};
    };
    const std::size_t start = line.find_first_not_of(" \t");
    if (start == std::string_view::npos) continue;
    if (line.find('\t') < start) return fault(line.find('\t'), "YAML is indented with spaces, not tabs");
    if (const std::size_t at = line.find("\xc2\xa0"); at != std::string_view::npos) {
      return fault(at, "this is a no-break space; use an ordinary one");
    }
  }
  return std::nullopt;
}

}  // namespace

YamlNode read_yaml(std::string_view text) {
  int lines = 1;
  const std::string plain = prepared_text(text, lines);
  std::istringstream stream{plain};
  try {
    YAML::Parser parser{stream};
    TreeBuilder first;
    parser.HandleNextDocument(first);
    // Counted, because yaml-cpp finds empty documents without end in a stray comma.
    for (int more = 0; more < 4; ++more) {
      TreeBuilder next;
      if (!parser.HandleNextDocument(next)) return first.take();
      if (const YamlNode extra = next.take(); extra.kind != YamlNode::Kind::null || more == 3) {
        throw YamlError{extra.place, "unexpected text after the settings, such as a second document"};
      }
    }
    return first.take();
  } catch (const YAML::Exception& error) {
    YamlPosition place = place_of(error.mark);
    if (place.line > lines) place = {lines, 1};
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR) throw YamlError{place, "a quote is never closed"};
    throw whitespace_fault(plain, place.line)
        .value_or(YamlError{place, "not valid YAML: " + printable(error.msg)});
  }
}

}  // namespace copyplan
