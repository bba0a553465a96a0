#include "trace/importers/activity.hpp"

#include <algorithm>
#include <initializer_list>
#include <map>
#include <utility>

#include "base/error.hpp"

namespace copyplan::trace {
namespace {

struct RunningCopy {
  std::int64_t row = 0;
  std::int64_t kernels_done = 0;  // When the device last ran a kernel, at or before the copy's start.
  std::int64_t work_done = 0;     // The same for work of any kind.
  std::int64_t kernels_before = 0;
};

// Walks through a device's work in order of time, to learn what ran before and beside each copy.
class DeviceClock {
 public:
  explicit DeviceClock(sql::Statement& store) : store_{store} {}

  void add(std::int64_t row, Interval time, Operation operation) {
    finish_copies(time.start);
    if (operation == Operation::launch) {
      kernel_time_ += std::max<std::int64_t>(time.end - std::max(time.start, kernels_until_), 0);
      kernels_until_ = std::max(kernels_until_, time.end);
    } else {
      running_.emplace(time.end, RunningCopy{row, std::min(kernels_until_, time.start),
                                             std::min(work_until_, time.start), kernel_time_at(time.start)});
    }
    work_until_ = std::max(work_until_, time.end);
  }

  void finish_copies(std::int64_t now) {
    // No device runs this many at once, but a file may say so.
    constexpr std::size_t most_at_once = 1024;
    while (!running_.empty() && (running_.begin()->first <= now || running_.size() > most_at_once)) {
      const auto& [end, copy] = *running_.begin();
      store_.with(copy.row, copy.kernels_done, copy.work_done, copy.kernels_before, kernel_time_at(end))
          .step();
      running_.erase(running_.begin());
    }
  }

 private:
  // How long any kernel has run until a time that is no earlier than the last kernel's start.
  std::int64_t kernel_time_at(std::int64_t time) const {
    return kernel_time_ - std::max<std::int64_t>(kernels_until_ - time, 0);
  }

  sql::Statement& store_;
  std::multimap<std::int64_t, RunningCopy> running_;  // By their ends.
  std::int64_t kernel_time_ = 0;
  std::int64_t kernels_until_ = -latest_time;
  std::int64_t work_until_ = -latest_time;
};

void find_neighbours(sql::Database& database) {
  database.execute("CREATE TABLE neighbours (work, kernels_done, work_done, kernels_before, kernels_after)");
  sql::Statement store{database, "INSERT INTO neighbours VALUES (?, ?, ?, ?, ?)"};
  sql::Statement work{
      database, "SELECT process, device, start, end, operation, rowid FROM work ORDER BY 1, 2, 3, 4, 5"};
  for (bool more = work.step(); more;) {
    const std::pair device{work.integer(0), work.integer(1)};
    DeviceClock clock{store};
    for (; more && device == std::pair{work.integer(0), work.integer(1)}; more = work.step())
      clock.add(work.integer(5), {work.integer(2), work.integer(3)}, static_cast<Operation>(work.integer(4)));
    clock.finish_copies(latest_time);
  }
}

// A batch or a graph queues several copies with one call, and they become one row. Correlations repeat in
// files that were joined, so a copy takes the last such call before it. The millisecond allows for the clocks
// of host and device, which differ.
void relate_copies_to_kernels(sql::Database& database) {
  find_neighbours(database);
  database.execute(R"(
    CREATE INDEX calls_by_correlation ON calls (correlation, start) WHERE correlation >= 0;
    CREATE TABLE matches AS
      SELECT work.rowid AS id, work.*, neighbours.*, coalesce(
        (SELECT rowid FROM calls WHERE correlation = work.correlation AND correlation >= 0
                                   AND start <= work.start + 1000000 ORDER BY start DESC LIMIT 1),
        (SELECT rowid FROM calls WHERE correlation = work.correlation AND correlation >= 0
                                 ORDER BY start LIMIT 1)) AS call
      FROM neighbours CROSS JOIN work ON work.rowid = neighbours.work;
    CREATE TABLE copies AS
      SELECT call, process, device, operation, memory, count(*) AS parts, total(bytes) AS bytes,
             min(start) AS start, max(end) AS end, total(end - start) AS busy,
             min(kernels_done) AS kernels_done, min(work_done) AS work_done,
             min(kernels_before) AS kernels_before, max(kernels_after) AS kernels_after
      FROM matches GROUP BY coalesce(call, -id), operation, memory;
    CREATE INDEX copies_by_call ON copies (call);
    CREATE INDEX copies_by_end ON copies (process, device, end))");
}

// A correlation or a direction of -1 is absent.
sql::Database open_activity_database() {
  sql::Database database = sql::Database::temporary();
  database.execute(R"(
    PRAGMA journal_mode = OFF;
    PRAGMA temp_store = FILE;
    PRAGMA cache_size = -16000;
    CREATE TABLE calls (process, thread, start, end, kind, shape, correlation, direction, bytes);
    CREATE TABLE work (process, device, start, end, operation, memory, correlation, bytes);
    CREATE TABLE ranges (process, thread, start, end, kind, file, line, function);
    BEGIN)");
  return database;
}

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> starts) {
  return std::ranges::any_of(starts, [&](std::string_view start) { return text.starts_with(start); });
}

bool holds(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

void check_size(Bytes bytes) {
  if (bytes > max_bytes)
    throw Exception{Failure::bad_input, "a copy has a size that is negative or too large"};
}

}  // namespace

std::optional<CallKind> kind_of_call(std::string_view name) {
  for (const std::string_view api : {"cuda", "cu", "hip"}) {
    if (!name.starts_with(api)) continue;
    name.remove_prefix(api.size());
    if (name.starts_with("Memcpy")) return holds(name, "Async") ? CallKind::async_copy : CallKind::copy;
    if (name.starts_with("StreamSynchronize")) return CallKind::stream_wait;
    if (holds(name, "Synchronize")) return CallKind::other_wait;
    if (holds(name, "Launch")) return CallKind::launch;
    if (starts_with_any(name, {"HostAlloc", "HostMalloc", "HostRegister", "MallocHost", "MemAllocHost",
                               "MemHostAlloc", "MemHostRegister"}))
      return CallKind::pin;
    if (starts_with_any(name, {"FreeHost", "HostFree", "HostUnregister", "MemFreeHost", "MemHostUnregister"}))
      return CallKind::unpin;
    break;
  }
  return std::nullopt;
}

Shape shape_of_call(std::string_view name) {
  if (holds(name, "Batch")) return Shape::batch;
  return holds(name, "Memcpy2D") || holds(name, "Memcpy3D") ? Shape::rows : Shape::block;
}

Activity::Activity()
    : database_{open_activity_database()},
      add_call_{database_, "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"},
      add_work_{database_, "INSERT INTO work VALUES (?, ?, ?, ?, ?, ?, ?, ?)"},
      add_range_{database_, "INSERT INTO ranges VALUES (?, ?, ?, ?, ?, ?, ?, ?)"} {}

void Activity::cover(Interval time) {
  if (time.start < -latest_time || time.start > latest_time || time.end > latest_time)
    throw Exception{Failure::bad_input, "an event has a time that is out of range"};
  // CUPTI gives these times to what it failed to time.
  if (time.start == 0 && time.end == 0) return;
  extent_ = {std::min(extent_.start, time.start), std::max({extent_.end, time.start, time.end})};
}

void Activity::add(const HostCall& call) {
  cover(call.time);
  check_size(call.bytes);
  used_a_device_ = true;
  add_call_
      .with(call.thread.process, call.thread.id, call.time.start, std::max(call.time.start, call.time.end),
            static_cast<int>(call.kind), static_cast<int>(call.shape), call.correlation.value_or(-1),
            call.direction ? static_cast<int>(*call.direction) : -1, call.bytes)
      .step();
}

void Activity::add(const DeviceWork& work) {
  cover(work.time);
  check_size(work.bytes);
  used_a_device_ = true;
  add_work_
      .with(work.process, work.device, work.time.start, std::max(work.time.start, work.time.end),
            static_cast<int>(work.operation), static_cast<int>(work.memory), work.correlation.value_or(-1),
            work.bytes)
      .step();
}

void Activity::add(Thread thread, Interval time, RangeKind kind, const Site& site) {
  cover(time);
  add_range_
      .with(thread.process, thread.id, time.start, time.end, static_cast<int>(kind), site.file, site.line,
            site.function)
      .step();
}

Trace Activity::to_trace(const Identities& identities) {
  if (extent_.end < extent_.start) extent_ = {};
  TraceBuilder builder;
  relate_copies_to_kernels(database_);
  replay_threads(database_, identities, extent_.start, builder);
  Trace trace = std::move(builder).finish();
  trace.wall = std::chrono::nanoseconds{extent_.end - extent_.start};
  return trace;
}

}  // namespace copyplan::trace
