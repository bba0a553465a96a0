#pragma once

#include <sqlite3.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <fmt/core.h>

#include "base/text.hpp"
#include "store/records.hpp"

// Owners of SQLite's handles. Every failure is a StoreError.
namespace copyplan::sql {

// To SQLite, ":memory:" and "file:…" are not names of files.
inline std::string as_file_name(const std::string& path) {
  return path.starts_with('/') ? path : "./" + path;
}

class Database {
 public:
  Database(std::string path, bool create, Seconds lock_timeout) : path_{std::move(path)} {
    open(as_file_name(path_), SQLITE_OPEN_READWRITE | (create ? SQLITE_OPEN_CREATE : 0));
    sqlite3_busy_timeout(handle(), static_cast<int>(lock_timeout.count() * 1000));
  }

  static Database read_only(std::string path) {
    Database database{std::move(path)};
    database.open(as_file_name(database.path_), SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX);
    return database;
  }

  // In memory until it outgrows its cache, and then in a file that has no name.
  static Database temporary() {
    Database database{"a temporary database in $TMPDIR or /var/tmp"};
    database.open("", SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX);
    return database;
  }

  const std::string& path() const { return path_; }
  sqlite3* handle() const { return handle_.get(); }

  void execute(const char* script) { check(sqlite3_exec(handle(), script, nullptr, nullptr, nullptr)); }

  // The file's first bytes, without SQLite acting on them. Returns the file's size.
  // Through SQLite's own descriptor: closing another would release this process's locks on the file.
  std::int64_t peek(std::span<unsigned char> bytes) {
    sqlite3_file* file = nullptr;
    check(sqlite3_file_control(handle(), "main", SQLITE_FCNTL_FILE_POINTER, &file));
    sqlite3_int64 size = 0;
    check(file->pMethods->xFileSize(file, &size));
    const int code = file->pMethods->xRead(file, bytes.data(), static_cast<int>(bytes.size()), 0);
    if (code != SQLITE_IOERR_SHORT_READ) check(code);
    return size;
  }

  // Whether the path now names another file, or none.
  bool moved() const {
    int moved = 0;
    sqlite3_file_control(handle(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved != 0;
  }

  void check(int code) const {
    code &= 0xff;
    if (code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE) return;
    std::string cause = sqlite3_errcode(handle()) == code ? sqlite3_errmsg(handle()) : sqlite3_errstr(code);
    // The statements are fixed, so a plain error means that a table or column is gone.
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR) throw_corrupt(cause);
    if (const int system = sqlite3_system_errno(handle());
        system != 0 && (code == SQLITE_CANTOPEN || code == SQLITE_IOERR)) {
      cause += fmt::format(" ({})", std::strerror(system));
    }
    throw StoreError{code == SQLITE_BUSY ? StoreFault::locked : StoreFault::unavailable,
                     fmt::format("{}: {}", printable(path_), printable(cause))};
  }

  [[noreturn]] void throw_corrupt(std::string_view evidence) const {
    throw StoreError{StoreFault::corrupt,
                     fmt::format("{} is corrupt: {}", printable(path_), printable(evidence))};
  }

 private:
  explicit Database(std::string path) : path_{std::move(path)} {}

  void open(const std::string& file, int flags) {
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(file.c_str(), &opened, flags, nullptr);
    handle_.reset(opened);
    check(code);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_ENABLE_FKEY, 1, nullptr);
    sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  }

  std::string path_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_{nullptr, sqlite3_close};
};

class Statement {
 public:
  Statement(Database& database, const char* text) : database_{database} {
    sqlite3_stmt* prepared = nullptr;
    database.check(sqlite3_prepare_v2(database.handle(), text, -1, &prepared, nullptr));
    handle_.reset(prepared);
  }

  // Starts it anew with these parameters.
  template <class... Values>
  Statement& with(const Values&... values) {
    sqlite3_reset(handle_.get());
    int index = 0;
    (database_.check(bind(++index, values)), ...);
    return *this;
  }

  // Whether there is another row.
  bool step() {
    const int code = sqlite3_step(handle_.get());
    database_.check(code);
    return code == SQLITE_ROW;
  }

  std::int64_t integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }
  double real(int column) const { return sqlite3_column_double(handle_.get(), column); }

  // Until the next step.
  std::string_view text(int column) const {
    const auto* letters = reinterpret_cast<const char*>(sqlite3_column_text(handle_.get(), column));
    if (letters == nullptr) return {};
    return {letters, static_cast<std::size_t>(sqlite3_column_bytes(handle_.get(), column))};
  }

 private:
  template <class Value>
  int bind(int index, const Value& value) {
    if constexpr (std::is_integral_v<Value>) {
      return sqlite3_bind_int64(handle_.get(), index, static_cast<std::int64_t>(value));
    } else if constexpr (std::is_floating_point_v<Value>) {
      return sqlite3_bind_double(handle_.get(), index, value);
    } else {
      const std::string_view text = value;
      return sqlite3_bind_text64(handle_.get(), index, text.empty() ? "" : text.data(), text.size(),
                                 SQLITE_TRANSIENT, SQLITE_UTF8);
    }
  }

  Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
};

// Rolls back unless it is committed.
class Transaction {
 public:
  enum class Kind { read, write };

  Transaction(Database& database, Kind kind) : database_{database} {
    database.execute(kind == Kind::write ? "BEGIN IMMEDIATE" : "BEGIN");
  }

  ~Transaction() {
    if (sqlite3_get_autocommit(database_.handle()) == 0) {
      sqlite3_exec(database_.handle(), "ROLLBACK", nullptr, nullptr, nullptr);
    }
  }

  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  void commit() { database_.execute("COMMIT"); }

 private:
  Database& database_;
};

// The first column of the first row.
inline std::int64_t query_integer(Database& database, const char* text) {
  Statement query{database, text};
  return query.step() ? query.integer(0) : 0;
}

}  // namespace copyplan::sql
