#pragma once

#include <concepts>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/model/strategy.hpp"

namespace copyplan {

// How one member of an object is read and laid out.
struct MemberRule {
  double least = 0;          // Of an int or a time.
  int most = 1 << 16;        // Of an int, or of a list's length.
  std::string_view noun;     // What an unknown name is said not to be. By default the key.
  bool optional = false;     // It keeps its default where it is absent.
  bool extensible = false;   // An unknown name is a later version's: the list item with it is passed over.
  bool any_64_bits = false;  // A count may pass max_bytes.
  bool own_line = false;     // With Lines::many it starts a line, and so does each of its items.
};

enum class Lines { one, many };

// Appends JSON to a string, in ASCII and with keys in the order given. Building a Json and dumping it takes
// several times as long, which is more than the daemon has for a whole answer. The string is complete once
// the writer is gone.
class JsonWriter {
 public:
  // Measurements keep this many significant digits.
  explicit JsonWriter(std::string& out, int digits = 6, Lines lines = Lines::one)
      : out_{out}, size_{out.size()}, digits_{digits}, lines_{lines} {}
  JsonWriter(const JsonWriter&) = delete;
  JsonWriter& operator=(const JsonWriter&) = delete;
  ~JsonWriter() { out_.resize(size_); }

  // A key is one of ours, and needs no escapes.
  JsonWriter& key(std::string_view name) {
    word(name);
    put(":");
    after_value_ = false;
    return *this;
  }

  template <class Value>
  void member(std::string_view name, const Value& content, const MemberRule& rule = {}) {
    if (rule.own_line) new_line();
    key(name).value(content);
  }

  template <class Item>
  void member(std::string_view name, const std::vector<Item>& items, const MemberRule& rule = {}) {
    if (rule.own_line) new_line();
    key(name).list(items, rule.own_line);
  }

  // Left out where it has the usual value, such as nullopt.
  template <class Value>
  void member_unless(std::string_view name, const Value& content, const std::type_identity_t<Value>& usual,
                     const MemberRule& /*rule*/ = {}) {
    if (content != usual) member(name, content);
  }

  // Follows from the other members, so it is never read back.
  void derived(std::string_view name, const auto& content) { member(name, content); }

  template <class Body>
  void object(const Body& body) {
    open("{");
    body();
    close("}");
  }

  template <class Body>
  void array(const Body& body) {
    open("[");
    body();
    close("]");
  }

  void list(const auto& items, bool line_each = false) {
    array([&] {
      for (const auto& item : items) {
        if (line_each) new_line();
        value(item);
      }
    });
  }

  void value(std::string_view text);
  void value(double measurement);  // Null unless finite.
  void value(Seconds time) { value(time.count()); }
  void value(Timestamp time);
  void value(std::uint64_t count);
  void value(int number);
  void value(Strategy strategy) { word(name_of(strategy)); }
  void value(std::same_as<bool> auto truth) { literal(truth ? "true" : "false"); }
  void value(Named auto named) { word(name_of(named)); }

  template <class Value>
  void value(const std::optional<Value>& content) {
    content ? value(*content) : literal("null");
  }

  // A struct is the object that its overload of members() lists.
  template <class Record, std::enable_if_t<std::is_aggregate_v<Record> && std::is_class_v<Record>, int> = 0>
  void value(const Record& record) {
    object([&] { members(*this, record); });
  }

  // With every digit, for what the caller gave.
  void exact(double number);

 private:
  void new_line();
  char* room(std::size_t length) {
    if (size_ + length > out_.size()) grow(length);
    return out_.data() + size_;
  }
  void put(std::string_view text) {
    std::memcpy(room(text.size()), text.data(), text.size());
    size_ += text.size();
  }
  void literal(std::string_view text) {
    if (after_value_) put(",");
    put(text);
    after_value_ = true;
  }
  void word(std::string_view text) {
    literal("\"");
    put(text);
    put("\"");
  }
  void open(std::string_view bracket) {
    literal(bracket);
    after_value_ = false;
  }
  void close(std::string_view bracket) {
    put(bracket);
    after_value_ = true;
  }
  void grow(std::size_t length);
  template <class Number>
  void shortest(Number number);

  std::string& out_;
  std::size_t size_;
  int digits_;
  Lines lines_;
  bool after_value_ = false;
};

// The text that `write` gives a writer.
template <class Write>
std::string written(const Write& write, int digits = 6, Lines lines = Lines::one) {
  std::string text;
  {
    JsonWriter writer{text, digits, lines};
    write(writer);
  }
  return text;
}

}  // namespace copyplan
