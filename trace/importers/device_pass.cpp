// Walks through each device's work in order of time, to learn what ran before and beside each copy.
#include <algorithm>
#include <map>
#include <utility>

#include "trace/importers/activity.hpp"

namespace copyplan::trace {
namespace {

struct RunningCopy {
  std::int64_t row = 0;
  std::int64_t kernels_done = 0;  // When the device last ran a kernel, at or before the copy's start.
  std::int64_t work_done = 0;     // The same for work of any kind.
  std::int64_t kernels_before = 0;
};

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

}  // namespace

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

}  // namespace copyplan::trace
