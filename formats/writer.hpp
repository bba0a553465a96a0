#pragma once

#include <concepts>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "planner/model/strategy.hpp"

namespace copyplan {

// Appends JSON to a string, in ASCII and with keys in the order given. Building a Json and dumping it takes
// several times as long, which is more than the daemon has for a whole answer. The string is complete once
// the writer is gone.
class JsonWriter {
 public:
  // Measurements keep this many significant digits.
  explicit JsonWriter(std::string& out, int digits = 6) : out_{out}, size_{out.size()}, digits_{digits} {}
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
  void member(std::string_view name, const Value& content) {
    key(name).value(content);
  }

  template <class Value>
  void member_if(std::string_view name, const std::optional<Value>& content) {
    if (content) member(name, *content);
  }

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

  template <class Items, class Each>
  void array(const Items& items, const Each& each) {
    array([&] {
      for (const auto& item : items) each(item);
    });
  }

  template <class Items>
  void values(const Items& items) {
    array(items, [&](const auto& item) { value(item); });
  }

  void value(std::string_view text);
  void value(double measurement);  // Null unless finite.
  void value(Seconds time) { value(time.count()); }
  void value(std::uint64_t count);
  void value(int number);
  void value(Strategy strategy) { word(name_of(strategy)); }
  void value(std::same_as<bool> auto truth) { literal(truth ? "true" : "false"); }
  void value(Named auto named) { word(name_of(named)); }

  template <class Value>
  void value(const std::optional<Value>& content) {
    content ? value(*content) : literal("null");
  }

  // With every digit, for what the caller gave.
  void exact(double number);

  // The next value starts a line.
  void new_line();

 private:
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
  void escape(char32_t code);
  template <class Number>
  void shortest(Number number);

  std::string& out_;
  std::size_t size_;
  int digits_;
  bool after_value_ = false;
};

// The text that `write` gives a writer.
template <class Write>
std::string written(const Write& write, int digits = 6) {
  std::string text;
  {
    JsonWriter writer{text, digits};
    write(writer);
  }
  return text;
}

}  // namespace copyplan
