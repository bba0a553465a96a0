#include "store/schema.hpp"

#include <unistd.h>

#include <array>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan {
namespace {

// The default rollback journal stays: a reader who cannot write to the folder could not open a WAL database.
constexpr const char* first_schema = R"(
CREATE TABLE host (
  id       INTEGER PRIMARY KEY CHECK (id = 1),
  stamp    TEXT NOT NULL,
  problems TEXT NOT NULL
);
CREATE TABLE devices (
  id        TEXT PRIMARY KEY,
  label     TEXT NOT NULL,
  name      TEXT NOT NULL,
  position  INTEGER,
  last_seen TEXT NOT NULL,
  details   TEXT NOT NULL,
  policy    TEXT NOT NULL
);
CREATE TABLE profiles (
  id            INTEGER PRIMARY KEY AUTOINCREMENT,
  device_id     TEXT NOT NULL REFERENCES devices ON DELETE CASCADE,
  measured_at   TEXT NOT NULL,
  effort        TEXT NOT NULL,
  driver        TEXT NOT NULL,
  link          TEXT NOT NULL,
  cpu           TEXT NOT NULL,
  kernel        TEXT NOT NULL,
  probe_version INTEGER NOT NULL,
  policy        TEXT NOT NULL,
  imported      TEXT NOT NULL,
  drift         TEXT NOT NULL,
  details       TEXT NOT NULL,
  checksum      INTEGER NOT NULL
);
CREATE INDEX profiles_by_device ON profiles (device_id, id);
CREATE TABLE series (
  id          INTEGER PRIMARY KEY,
  profile_id  INTEGER NOT NULL REFERENCES profiles ON DELETE CASCADE,
  term        TEXT NOT NULL,
  strategy    TEXT NOT NULL,
  direction   TEXT NOT NULL,
  memory      TEXT NOT NULL,
  layout      TEXT NOT NULL,
  piece_bytes INTEGER NOT NULL,
  threads     INTEGER NOT NULL,
  passes      INTEGER NOT NULL,
  allocator   TEXT NOT NULL,
  wait        TEXT NOT NULL
);
CREATE INDEX series_by_profile ON series (profile_id);
CREATE TABLE points (
  series_id    INTEGER NOT NULL REFERENCES series ON DELETE CASCADE,
  bytes        INTEGER NOT NULL,
  seconds      REAL NOT NULL,
  low_seconds  REAL NOT NULL,
  high_seconds REAL NOT NULL,
  cpu_seconds  REAL NOT NULL,
  samples      INTEGER NOT NULL,
  chunk_bytes  INTEGER NOT NULL,
  routine      TEXT NOT NULL,
  PRIMARY KEY (series_id, bytes)
) WITHOUT ROWID;
CREATE VIEW current_points AS
  SELECT devices.label AS device, term, strategy, direction, memory, layout, piece_bytes, threads, passes,
         allocator, wait, bytes, seconds, low_seconds, high_seconds, cpu_seconds, samples, chunk_bytes, routine
  FROM devices
  JOIN series ON series.profile_id = (SELECT max(id) FROM profiles WHERE device_id = devices.id)
  JOIN points ON points.series_id = series.id
  WHERE devices.position IS NOT NULL;
)";

[[noreturn]] void refuse_file(const sql::Database& database, std::string_view why) {
  throw StoreError{StoreFault::refused,
                   fmt::format("{} {}; it was left as it is", printable(database.path()), why)};
}

void check_version(const sql::Database& database, std::int64_t version, std::size_t known) {
  if (static_cast<std::uint64_t>(version) <= known) return;
  refuse_file(database,
              fmt::format("is from a newer copyplan (its schema is version {}, and this one knows {})",
                          version, known));
}

// Without a header, only its name or our lock file tells a ruined database from a file named by mistake.
bool meant_as_database(const std::string& path) {
  return path.ends_with("db") || path.ends_with(".sqlite") || path.ends_with(".sqlite3") ||
         access((path + ".lock").c_str(), F_OK) == 0;
}

}  // namespace

std::span<const char* const> schema_steps() {
  static constexpr std::array steps{first_schema};
  return steps;
}

// From the raw header, because merely querying another program's database could checkpoint it.
void check_identity(sql::Database& database) {
  constexpr std::string_view magic{"SQLite format 3\0", 16};
  constexpr std::size_t version_offset = 60;
  constexpr std::size_t application_offset = 68;
  std::array<unsigned char, 100> header{};
  const std::int64_t size = database.peek(header);
  if (size == 0) return;
  const auto word_at = [&](std::size_t offset) {
    std::int64_t word = 0;
    for (std::size_t i = 0; i < 4; ++i) word = word << 8 | header[offset + i];
    return word;
  };
  const std::string_view start{reinterpret_cast<const char*>(header.data()), magic.size()};
  if (start.starts_with("{\"") || start.starts_with("{\n") || start.starts_with("{\r")) {
    refuse_file(database, "is JSON, not a database (an exported profile goes with --profile or import)");
  }
  if (start != magic && !meant_as_database(database.path()))
    refuse_file(database, "is not a SQLite database");
  if (start != magic || size < std::ssize(header)) database.throw_corrupt("it has no SQLite header");
  if (word_at(application_offset) != database_application_id) {
    refuse_file(database, "is another program's database");
  }
  check_version(database, word_at(version_offset), schema_steps().size());
}

void migrate(sql::Database& database, std::span<const char* const> steps) {
  if (sql::query_integer(database, "PRAGMA user_version") == std::ssize(steps)) return;
  sql::Transaction transaction{database, sql::Transaction::Kind::write};
  // Again, now that no other process can be migrating.
  const std::int64_t version = sql::query_integer(database, "PRAGMA user_version");
  check_version(database, version, steps.size());
  for (const char* step : steps.subspan(version)) database.execute(step);
  database.execute(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}",
                               database_application_id, steps.size())
                       .c_str());
  transaction.commit();
}

}  // namespace copyplan
