#include <algorithm>

#include "formats/model_members.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {
namespace {

constexpr std::size_t most_points = 4096;
constexpr std::size_t most_point_items = 32;

// Those after the strategy.
template <class Io>
void variant_members(Io& io, Subject<Io, SeriesKey> key) {
  const SeriesKey plain;
  io.member_unless("direction", key.direction, plain.direction, {.extensible = true});
  io.member_unless("memory", key.memory, plain.memory, {.extensible = true});
  io.member_unless("layout", key.layout, plain.layout, {.extensible = true});
  io.member_unless("piece_bytes", key.piece_bytes, plain.piece_bytes);
  io.member_unless("threads", key.threads, plain.threads, {.most = most_threads});
  io.member_unless("passes", key.passes, plain.passes, {.most = 1 << 20});
  io.member_unless("allocator", key.allocator, plain.allocator, {.extensible = true});
  io.member_unless("wait", key.wait, plain.wait, {.extensible = true});
}

std::optional<SeriesKey> read_series_key(const Field& field) {
  // A series that varies by something new would otherwise pass for the plain one.
  constexpr auto known_keys = spelled("term", "strategy", "direction", "memory", "layout", "piece_bytes",
                                      "threads", "passes", "allocator", "wait", "points");
  const auto strategy = read_pair(field["strategy"]);
  if (!strategy) return std::nullopt;
  for (const std::string_view name : field.keys()) {
    if (std::find(known_keys.begin(), known_keys.end(), name) == known_keys.end()) return std::nullopt;
  }
  SeriesKey key{.strategy = *strategy};
  MemberReader reader{field};
  reader.member("term", key.term, {.optional = true, .extensible = true});
  variant_members(reader, key);
  if (!reader.known()) return std::nullopt;
  if (key.direction == Direction::roundtrip)
    field.refuse("a series has one direction, h2d or d2h, or is duplex");
  if ((key.layout == Layout::contiguous) != (key.piece_bytes == 0)) {
    field.refuse("\"layout\" and \"piece_bytes\" go together");
  }
  if (moves_data(key.term) && uses_staging(key.strategy) && key.threads == 0) {
    field.refuse("a series of the staging engine needs \"threads\"");
  }
  return key;
}

Json point_to_json(const Point& point) {
  const Timing& timing = point.timing;
  Json row = Json::array({point.bytes});
  for (const Seconds time : {timing.seconds, timing.low, timing.high, timing.cpu})
    row.push_back(json_of(time, profile_digits));
  row.push_back(point.samples);
  if (point.chunk_bytes == 0 && point.routine == Routine::memcpy) return row;
  row.push_back(point.chunk_bytes);
  row.push_back(name_of(point.routine));
  return row;
}

// Unset, like read_curve, for a routine that a later version added.
std::optional<Point> read_point(const Field& field, Term term) {
  const std::size_t length = field.length(most_point_items);
  Point point{.bytes = field.item(0).whole(1),
              .timing = {field.item(1).seconds(), field.item(2).seconds(), field.item(3).seconds(),
                         field.item(4).seconds()},
              .samples = field.item(5).integer(0, 1 << 30)};
  if (length > 6) {
    point.chunk_bytes = field.item(6).whole(0, GiB);
    const auto routine = from_name<Routine>(field.item(7).text());
    if (!routine) return std::nullopt;
    point.routine = *routine;
  }
  if (moves_data(term) && point.timing.seconds < Seconds{1e-12}) field.refuse("a transfer must take time");
  if (point.timing.low > point.timing.seconds || point.timing.seconds > point.timing.high) {
    field.refuse("the time lies outside its own interval");
  }
  return point;
}

std::optional<Curve> read_curve(const Field& field, Term term) {
  Curve curve;
  for (const Field& item : field.items(most_points)) {
    const auto point = read_point(item, term);
    if (!point) return std::nullopt;
    if (!curve.empty() && point->bytes <= curve.points().back().bytes) item.refuse("the sizes must rise");
    curve.insert(*point);
  }
  if (curve.empty()) field.refuse("a series needs at least one point");
  return curve;
}

auto sortable(const SeriesKey& key) {
  const auto numbers = [](auto... member) { return std::array{static_cast<Bytes>(member)...}; };
  return numbers(key.term, key.strategy.allocation, key.strategy.transfer, key.direction, key.memory,
                 key.layout, key.piece_bytes, key.threads, key.passes, key.allocator, key.wait);
}

}  // namespace

std::string pair_name(Strategy strategy) {
  return std::string{name_of(strategy.allocation)}.append("/").append(name_of(strategy.transfer));
}

std::optional<Strategy> read_pair(const Field& field) {
  if (field.text().find('/') == std::string::npos)
    field.refuse("expected a strategy, such as \"pinned/copy\"");
  return pair_from_name(field.text());
}

std::optional<Strategy> pair_from_name(std::string_view name) {
  const std::size_t slash = name.find('/');
  const auto allocation = from_name<Allocation>(name.substr(0, slash));
  const auto transfer = from_name<Transfer>(name.substr(slash + 1));
  if (!allocation || !transfer) return std::nullopt;
  return Strategy{*allocation, *transfer};
}

void members(MemberWriter& out, const SeriesKey& key) {
  out.member_unless("term", key.term, Term::transfer);
  out.member("strategy", pair_name(key.strategy));
  variant_members(out, key);
}

void members(MemberWriter& out, const Series& series) {
  members(out, series.key);
  Json points = Json::array();
  for (const Point& point : series.curve.points()) points.push_back(point_to_json(point));
  out.member("points", std::move(points));
}

void SeriesReader::add(const Field& item, std::vector<Series>& all) {
  const Field points = item["points"];
  const auto key = read_series_key(item);
  if (!key) return;
  if (!seen_.insert(sortable(*key)).second) item.refuse("the series " + describe(*key) + " appears twice");
  if (auto curve = read_curve(points, key->term)) all.push_back({*key, std::move(*curve)});
}

bool read_value(const Field& field, std::vector<Series>& all, const MemberRule& /*rule*/) {
  all.reserve(field.length(most_series));
  SeriesReader reader;
  for (const Field& item : field.items(most_series)) reader.add(item, all);
  return true;
}

}  // namespace copyplan
