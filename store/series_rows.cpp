#include "store/schema.hpp"

#include <sqlite3.h>

#include "formats/parts.hpp"

namespace copyplan {
namespace {

// The key of an allocation's series may hold a pair that is no strategy, such as managed/copy.
std::optional<Strategy> pair_named(std::string_view name) {
  const std::size_t slash = name.find('/');
  const auto allocation = from_name<Allocation>(name.substr(0, slash));
  const auto transfer = from_name<Transfer>(name.substr(slash + 1));
  if (!allocation || !transfer) return std::nullopt;
  return Strategy{*allocation, *transfer};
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
  Strategy strategy() { return known(pair_named(text())); }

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
