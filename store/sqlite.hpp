#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "store/records.hpp"

struct sqlite3;
struct sqlite3_stmt;

// Owners of SQLite's handles. Every failure is a StoreError.
namespace copyplan::sql {

class Database {
 public:
  Database(std::string path, bool create, Seconds lock_timeout);

  static Database read_only(std::string path);

  // In memory until it outgrows its cache, and then in a file that has no name.
  static Database temporary();

  const std::string& path() const { return path_; }
  sqlite3* handle() const { return handle_.get(); }

  void execute(const char* script);

  // The file's first bytes, without SQLite acting on them. Returns the file's size.
  std::int64_t peek(std::span<unsigned char> bytes);

  // Whether the path now names another file, or none.
  bool moved() const;

  void check(int code) const;
  [[noreturn]] void throw_corrupt(std::string_view evidence) const;

 private:
  explicit Database(std::string path) : path_{std::move(path)} {}
  void open(const std::string& file, int flags);

  struct Close {
    void operator()(sqlite3* handle) const;
  };
  std::string path_;
  std::unique_ptr<sqlite3, Close> handle_;
};

class Statement {
 public:
  Statement(Database& database, const char* text);

  // Starts it anew with these parameters.
  template <class... Values>
  Statement& with(const Values&... values) {
    reset();
    int index = 0;
    (bind_any(++index, values), ...);
    return *this;
  }

  // Whether there is another row.
  bool step();

  std::int64_t integer(int column) const;
  double real(int column) const;
  std::string_view text(int column) const;  // Until the next step.

 private:
  template <class Value>
  void bind_any(int index, const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      bind_integer(index, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<Value>) {
      bind_real(index, value);
    } else {
      bind_text(index, value);
    }
  }
  void reset();
  void bind_integer(int index, std::int64_t value);
  void bind_real(int index, double value);
  void bind_text(int index, std::string_view value);

  struct Finalize {
    void operator()(sqlite3_stmt* handle) const;
  };
  Database& database_;
  std::unique_ptr<sqlite3_stmt, Finalize> handle_;
};

// Rolls back unless it is committed.
class Transaction {
 public:
  enum class Kind { read, write };
  Transaction(Database& database, Kind kind);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit();

 private:
  Database& database_;
};

// The first column of the first row.
std::int64_t query_integer(Database& database, const char* text);

}  // namespace copyplan::sql
