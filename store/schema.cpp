#include "store/schema.hpp"

#include <sqlite3.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "formats/model_members.hpp"
#include "store/host_views.hpp"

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

// A file without a header is a ruined database only if it has the default name, or what copyplan puts beside
// a database. An ending proves nothing, and other programs have lock files too, but not empty and private
// ones.
bool was_our_database(const std::filesystem::path& path) {
  std::error_code absent;
  struct stat lock {};
  return path.filename() == "copyplan.db" ||
         std::filesystem::is_directory(HostViews{path}.folder(), absent) ||
         (stat((path.string() + ".lock").c_str(), &lock) == 0 && lock.st_mode == (S_IFREG | 0600) &&
          lock.st_size == 0);
}

// Reads a row from left to right.
class DigestedRow {
 public:
  DigestedRow(const sql::Statement& row, int first_column, Digest& digest)
      : row_{row}, column_{first_column}, digest_{digest} {}

  template <class Integer>
  Integer integer() {
    const std::int64_t value = row_.integer(column_++);
    digest_.add(value);
    return static_cast<Integer>(value);
  }
  Seconds seconds() {
    const double value = row_.real(column_++);
    digest_.add_real(value);
    return Seconds{value};
  }
  template <Named Enum>
  Enum named() {
    return known(from_name<Enum>(text()));
  }
  Strategy strategy() { return known(pair_from_name(text())); }

  bool all_known() const { return all_known_; }

 private:
  std::string_view text() {
    const std::string_view value = row_.text(column_++);
    digest_.add(value);
    return value;
  }
  template <class Value>
  Value known(std::optional<Value> value) {
    all_known_ = all_known_ && value.has_value();
    return value.value_or(Value{});
  }

  const sql::Statement& row_;
  int column_;
  Digest& digest_;
  bool all_known_ = true;
};

SeriesKey read_series_key(DigestedRow& row) {
  return {.term = row.named<Term>(),
          .strategy = row.strategy(),
          .direction = row.named<Direction>(),
          .memory = row.named<Memory>(),
          .layout = row.named<Layout>(),
          .piece_bytes = row.integer<Bytes>(),
          .threads = row.integer<int>(),
          .passes = row.integer<int>(),
          .allocator = row.named<Allocator>(),
          .wait = row.named<Wait>()};
}

Point read_point(DigestedRow& row) {
  return {.bytes = row.integer<Bytes>(),
          .timing = {row.seconds(), row.seconds(), row.seconds(), row.seconds()},
          .samples = row.integer<int>(),
          .chunk_bytes = row.integer<Bytes>(),
          .routine = row.named<Routine>()};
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
  // SQLite reports a file of one byte as empty.
  if (size == 0 && header[0] == 0) return;
  const auto word_at = [&](std::size_t offset) {
    std::int64_t word = 0;
    for (std::size_t i = 0; i < 4; ++i) word = word << 8 | header[offset + i];
    return word;
  };
  const std::string_view start{reinterpret_cast<const char*>(header.data()), magic.size()};
  if (start.starts_with("{\"") || start.starts_with("{\n") || start.starts_with("{\r")) {
    refuse_file(database, "is JSON, not a database (an exported profile goes with --profile or import)");
  }
  if (start != magic || size < std::ssize(header)) {
    if (word_at(application_offset) != database_application_id && !was_our_database(database.path()))
      refuse_file(database, "is not a SQLite database");
    database.throw_corrupt("it has no SQLite header");
  }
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

void insert_series(sql::Database& database, std::int64_t profile_id, std::span<const Series> all) {
  sql::Statement add_series{database,
                            "INSERT INTO series (profile_id, term, strategy, direction, memory, layout, "
                            "piece_bytes, threads, passes, allocator, wait) VALUES (?,?,?,?,?,?,?,?,?,?,?)"};
  sql::Statement add_point{database,
                           "INSERT INTO points (series_id, bytes, seconds, low_seconds, high_seconds, "
                           "cpu_seconds, samples, chunk_bytes, routine) VALUES (?,?,?,?,?,?,?,?,?)"};
  for (const auto& [key, curve] : all) {
    add_series
        .with(profile_id, name_of(key.term), pair_name(key.strategy), name_of(key.direction),
              name_of(key.memory), name_of(key.layout), key.piece_bytes, key.threads, key.passes,
              name_of(key.allocator), name_of(key.wait))
        .step();
    const std::int64_t series_id = sqlite3_last_insert_rowid(database.handle());
    for (const Point& point : curve.points()) {
      const Timing& timing = point.timing;
      add_point
          .with(series_id, point.bytes, timing.seconds.count(), timing.low.count(), timing.high.count(),
                timing.cpu.count(), point.samples, point.chunk_bytes, name_of(point.routine))
          .step();
    }
  }
}

std::vector<Series> select_series(sql::Database& database, std::int64_t profile_id, Digest& digest) {
  sql::Statement keys{database,
                      "SELECT id, term, strategy, direction, memory, layout, piece_bytes, threads, passes, "
                      "allocator, wait FROM series WHERE profile_id = ? ORDER BY id"};
  sql::Statement points{
      database,
      "SELECT bytes, seconds, low_seconds, high_seconds, cpu_seconds, samples, chunk_bytes, "
      "routine FROM points WHERE series_id = ? ORDER BY bytes"};
  std::vector<Series> all;
  for (keys.with(profile_id); keys.step();) {
    DigestedRow key_row{keys, 1, digest};
    Series series{.key = read_series_key(key_row)};
    bool known = key_row.all_known();
    for (points.with(keys.integer(0)); points.step();) {
      DigestedRow point_row{points, 0, digest};
      series.curve.insert(read_point(point_row));
      known = known && point_row.all_known();
    }
    if (known) all.push_back(std::move(series));
  }
  return all;
}

}  // namespace copyplan
