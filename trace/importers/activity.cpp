#include "trace/importers/activity.hpp"

#include <algorithm>
#include <initializer_list>

#include "base/error.hpp"

namespace copyplan::trace {
namespace {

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
