// Walks through each thread's calls in order of time, and makes an event of each.
#include <algorithm>
#include <map>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "planner/model/staging_rules.hpp"
#include "trace/host_time.hpp"
#include "trace/importers/activity.hpp"

namespace copyplan::trace {
namespace {

Seconds from_nanoseconds(std::int64_t count) { return std::chrono::nanoseconds{count}; }

// A row of the table of copies.
struct DeviceCopy {
  std::int64_t process = 0;
  std::int64_t device = 0;
  Operation operation = Operation::upload;
  HostMemory memory = HostMemory::unknown;
  std::uint64_t parts = 0;
  Bytes bytes = 0;
  Interval time;
  std::int64_t busy = 0;
  std::int64_t kernels_done = 0;
  std::int64_t work_done = 0;
  Interval kernel_time;  // How long the device had run kernels, at the copy's start and at its end.
};

constexpr std::string_view copy_columns =
    "copies.process, device, operation, memory, parts, copies.bytes, copies.start, copies.end, busy, "
    "kernels_done, work_done, kernels_before, kernels_after";

DeviceCopy copy_in(const sql::Statement& row) {
  return {.process = row.integer(0),
          .device = row.integer(1),
          .operation = static_cast<Operation>(row.integer(2)),
          .memory = static_cast<HostMemory>(row.integer(3)),
          .parts = static_cast<std::uint64_t>(row.integer(4)),
          .bytes = static_cast<Bytes>(row.integer(5)),
          .time = {row.integer(6), row.integer(7)},
          .busy = row.integer(8),
          .kernels_done = row.integer(9),
          .work_done = row.integer(10),
          .kernel_time = {row.integer(11), row.integer(12)}};
}

HostCall call_in(const sql::Statement& row) {
  HostCall call{.thread = {row.integer(13), row.integer(14)},
                .time = {row.integer(15), row.integer(16)},
                .kind = static_cast<CallKind>(row.integer(17)),
                .shape = static_cast<Shape>(row.integer(18)),
                .bytes = static_cast<Bytes>(row.integer(20))};
  if (row.integer(19) >= 0) call.direction = static_cast<Operation>(row.integer(19));
  return call;
}

// An "asynchronous" call returns early only for pinned memory, and for a small upload.
bool holds_its_thread(const HostCall& call, const DeviceCopy& copy) {
  if (call.kind == CallKind::launch || copy.operation == Operation::device_copy) return false;
  if (copy.memory == HostMemory::pageable && copy.operation == Operation::upload)
    return copy.bytes > 64 * KiB || call.time.end > copy.time.start;
  if (call.kind == CallKind::copy || copy.memory == HostMemory::pageable) return true;
  return copy.memory == HostMemory::unknown && call.time.end >= copy.time.end;
}

class Replay {
 public:
  Replay(sql::Database& database, const Identities& identities, std::int64_t origin, TraceBuilder& builder)
      : identities_{identities},
        origin_{origin},
        builder_{builder},
        ranges_{database},
        copies_ending_{database,
                       "SELECT start, end, busy - (kernels_after - kernels_before), operation FROM copies "
                       "WHERE process = ? AND device = ? AND end > ? AND end <= ?"} {}

  void add(const HostCall& call, std::optional<DeviceCopy> copy) {
    if (completes_last_copy(call)) return;
    flush();
    if (call.thread != thread_) state_ = {};
    thread_ = call.thread;
    if (copy) {
      ++known_copies_;
      state_.device = copy->device;
      // ROCm reports a copy that a kernel of its own made as one within the device.
      if (copy->operation == Operation::device_copy && call.direction) copy->operation = *call.direction;
      HostCall copying = call;
      copying.bytes = copy->bytes > 0 ? copy->bytes : call.bytes;
      last_ = {copying, *copy, site_of(call), holds_its_thread(call, *copy)};
      last_->host_work = host_work_before(copying);
      last_->in_burst = continues_burst(copying, *copy);
    } else if (call.kind == CallKind::copy || call.kind == CallKind::async_copy) {
      add_untimed_copy(call);
    } else {
      add_other_call(call);
    }
    state_.last_end = call.time.end;
  }

  // One that was queued before the profiler started, or that a page fault caused.
  void add_without_call(const DeviceCopy& copy) {
    const Site site{.function = copy.memory == HostMemory::managed ? "managed memory" : "an unrecorded call",
                    .framework = identities_.framework};
    builder_.add(Event{.process = process_index(copy.process),
                       .site = builder_.index_of(site),
                       .device = device_index(copy.process, copy.device),
                       .operation = copy.operation,
                       .memory = copy.memory,
                       .start = since_origin(copy.time.start),
                       .time = from_nanoseconds(copy.busy),
                       .bytes = copy.bytes});
  }

  void flush() {
    if (last_) add_copy(*last_);
    last_.reset();
  }

  // Calls with no record on the device: it had not come to them, or the profiler's buffers were full.
  std::uint64_t unknown_copies() const { return unknown_copies_; }
  std::uint64_t known_copies() const { return known_copies_; }

 private:
  struct Copy {
    HostCall call;
    DeviceCopy work;
    std::uint32_t site = 0;
    bool blocking = false;
    bool in_burst = false;
    std::int64_t host_work = 0;
  };

  struct Loop {
    std::int64_t kernel_time = 0;  // At the end of the site's last copy.
    std::int64_t unclaimed = 0;
  };

  struct ThreadState {
    std::int64_t device = 0;
    std::int64_t unpinned = 0;           // Buffers that no later pin has replaced.
    std::optional<Operation> last_copy;  // Unless a launch or a wait has followed.
    std::map<std::tuple<std::int64_t, Operation, std::uint32_t>, Loop> loops;  // By device and site.
    std::map<std::pair<std::int64_t, Operation>, std::int64_t> claimed;        // Kernel time, by device.
    std::int64_t last_end = -latest_time;
    UploadGaps gaps;
    RunAhead run_ahead;
    std::uint32_t blocking_upload = 0;  // The group that `run_ahead` is for.
  };

  // Directly after site_of.
  std::int64_t host_work_before(const HostCall& call) const {
    const std::optional<std::int64_t> start = ranges_.start_of_move();
    if (!start) return 0;
    return std::clamp<std::int64_t>(call.time.start - std::max(*start, state_.last_end), 0,
                                    most_host_work(static_cast<std::int64_t>(call.bytes)));
  }

  bool continues_burst(const HostCall& call, const DeviceCopy& copy) {
    if (copy.operation != Operation::upload || copy.memory != HostMemory::pageable ||
        call.bytes < least_to_queue)
      return false;
    const Seconds gap = state_.gaps.begin(since_origin(call.time.start));
    state_.gaps.end(since_origin(call.time.end));
    return call.bytes <= most_to_queue_for_programs && helpers_in_burst(call.bytes, gap) > 0;
  }

  void count_run_ahead(RunAhead::Call kind, Interval time, std::int64_t waited) {
    if (!state_.run_ahead.is_open()) return;
    builder_.add_run_ahead(state_.blocking_upload,
                           from_nanoseconds(state_.run_ahead.next(kind, time.start, time.end, waited)));
  }

  // Frameworks make a blocking copy from an asynchronous one and a wait for its stream. That is one
  // operation.
  bool completes_last_copy(const HostCall& call) {
    constexpr std::int64_t longest_pause = 100'000;
    if (!last_ || call.kind != CallKind::stream_wait || call.thread != thread_) return false;
    if (last_->call.kind == CallKind::launch || last_->work.operation == Operation::device_copy) return false;
    const bool at_once = call.time.start - last_->call.time.end < longest_pause;
    const bool for_its_stream = call.time.end + longest_pause > last_->work.time.end;
    if (!at_once || !for_its_stream) return false;
    last_->call.time.end = std::max(last_->call.time.end, call.time.end);
    last_->blocking = true;
    last_->in_burst = false;
    state_.last_end = call.time.end;
    flush();
    return true;
  }

  void add_copy(const Copy& copy) {
    const auto& [call, work, site, blocking, in_burst, host_work] = copy;
    Event event = event_for(call, work.operation, site);
    event.memory = work.memory;
    event.shape = work.parts > 1 && call.shape == Shape::block ? Shape::batch : call.shape;
    event.parts = event.shape == Shape::batch ? work.parts : 0;
    event.blocking = blocking;
    event.reroutable = work.memory == HostMemory::pageable && call.kind != CallKind::launch;
    event.back_to_back = std::exchange(state_.last_copy, work.operation) == work.operation;
    event.in_burst = in_burst;
    event.host_work = from_nanoseconds(host_work);
    std::int64_t own = work.busy;
    std::int64_t waited = 0;
    if (blocking) {
      // Time spent behind other copies is theirs, so it counts neither as this one's nor as a wait.
      own = std::max(own, call.time.end - std::max(call.time.start, work.work_done));
      const std::int64_t rest = std::max<std::int64_t>(call.time.end - call.time.start - own, 0);
      waited = std::min(wait_for_kernels(work, call.time.start), rest);
      event.waited = from_nanoseconds(waited);
      event.start += from_nanoseconds(rest - waited);
    } else {
      event.start = since_origin(work.time.start);
    }
    event.time = from_nanoseconds(own);
    event.overlappable_kernels = from_nanoseconds(kernels_to_hide_behind(work, site, own));
    const std::uint32_t group = builder_.add(event);
    if (!blocking) return;
    const bool is_upload = work.operation == Operation::upload;
    count_run_ahead(is_upload ? RunAhead::Call::upload : RunAhead::Call::sync, call.time, waited);
    if (!is_upload || waited < RunAhead::least_wait) return;
    state_.run_ahead.open(waited, call.time.end);
    state_.blocking_upload = group;
  }

  // The kernels may have waited for other copies in turn. Faster copies would shorten that part.
  std::int64_t wait_for_kernels(const DeviceCopy& copy, std::int64_t since) {
    if (copy.kernels_done <= since) return 0;
    auto waited = static_cast<double>(copy.kernels_done - since);
    for (auto& row = copies_ending_.with(copy.process, copy.device, since, copy.kernels_done); row.step();) {
      const Interval other{row.integer(0), row.integer(1)};
      if (other.end == other.start || static_cast<Operation>(row.integer(3)) == Operation::device_copy)
        continue;
      const double share_alone = std::max(row.real(2), 0.0) / static_cast<double>(other.end - other.start);
      waited -= share_alone * static_cast<double>(other.end - std::max(other.start, since));
    }
    return static_cast<std::int64_t>(std::max(waited, 0.0));
  }

  // Only a loop can overlap its copies, with the kernels that ran since the same site's last one. No kernel
  // hides two copies of one direction.
  std::int64_t kernels_to_hide_behind(const DeviceCopy& copy, std::uint32_t site, std::int64_t own) {
    if (copy.operation == Operation::device_copy) return 0;
    const auto [before, after] = copy.kernel_time;
    Loop& loop = state_.loops.try_emplace({copy.device, copy.operation, site}, Loop{before}).first->second;
    if (before > loop.kernel_time) loop.unclaimed = before - loop.kernel_time;
    loop.kernel_time = after;
    if (after - before > copy.busy / 2) return 0;
    std::int64_t& claimed = state_.claimed[{copy.device, copy.operation}];
    const std::int64_t hidden = std::max<std::int64_t>(std::min({own, loop.unclaimed, before - claimed}), 0);
    loop.unclaimed -= hidden;
    claimed += hidden;
    return hidden;
  }

  // ROCm keeps a call's size and direction, but not always a record of the copy itself.
  void add_untimed_copy(const HostCall& call) {
    if (!call.direction) {
      ++unknown_copies_;
      return;
    }
    Event event = event_for(call, *call.direction, site_of(call));
    event.untimed = true;
    builder_.add(event);
  }

  void add_other_call(const HostCall& call) {
    const Seconds length = from_nanoseconds(call.time.end - call.time.start);
    Event event;
    if (call.kind == CallKind::pin || call.kind == CallKind::unpin) {
      event = event_for(call, call.kind == CallKind::pin ? Operation::pin : Operation::unpin, site_of(call));
      event.memory = HostMemory::pinned;
      event.time = length;
      event.reroutable = call.kind == CallKind::pin;
      event.repinned = call.kind == CallKind::pin && state_.unpinned > 0;
      state_.unpinned += call.kind == CallKind::unpin ? 1 : event.repinned ? -1 : 0;
    } else if (call.kind == CallKind::launch) {
      // They get no sites, of which they would use up the limit.
      event = event_for(call, Operation::launch, builder_.index_of(Site{.framework = identities_.framework}));
      event.time = length;
      state_.last_copy.reset();
      count_run_ahead(RunAhead::Call::launch, call.time, 0);
    } else {
      event = event_for(call, Operation::wait, site_of(call));
      event.waited = length;
      count_run_ahead(RunAhead::Call::sync, call.time, call.time.end - call.time.start);
      state_.last_copy.reset();
    }
    builder_.add(event);
  }

  Event event_for(const HostCall& call, Operation operation, std::uint32_t site) {
    return {.process = process_index(call.thread.process),
            .site = site,
            .device = device_index(call.thread.process, state_.device),
            .operation = operation,
            .start = since_origin(call.time.start),
            .bytes = call.bytes};
  }

  Seconds since_origin(std::int64_t time) const {
    return from_nanoseconds(std::max(time, origin_) - origin_);
  }

  std::uint32_t site_of(const HostCall& call) {
    Site site = ranges_.site_of(call.thread, call.time);
    site.framework = identities_.framework;
    return builder_.index_of(site);
  }

  std::uint32_t process_index(std::int64_t key) {
    if (const auto found = processes_.find(key); found != processes_.end()) return found->second;
    // Two keys may stand for one process.
    const Process process = identities_.process(key);
    const auto [found, is_new] = processes_by_id_.try_emplace(process.id);
    if (is_new) found->second = builder_.add_process(process);
    return processes_[key] = found->second;
  }

  // Each process has a device, so this limits both.
  std::uint32_t device_index(std::int64_t process, std::int64_t device) {
    constexpr std::size_t most = 4096;
    const auto [found, is_new] = devices_.try_emplace({process, device});
    if (is_new) found->second = builder_.index_of(identities_.device(process, device));
    if (devices_.size() > most)
      throw Exception{Failure::bad_input, fmt::format("it has more than {} processes and devices", most)};
    return found->second;
  }

  const Identities& identities_;
  std::int64_t origin_;
  TraceBuilder& builder_;
  EnclosingRanges ranges_;
  sql::Statement copies_ending_;
  std::map<std::int64_t, std::uint32_t> processes_;
  std::map<std::int64_t, std::uint32_t> processes_by_id_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::uint32_t> devices_;
  std::uint64_t unknown_copies_ = 0;
  std::uint64_t known_copies_ = 0;
  Thread thread_;
  ThreadState state_;
  std::optional<Copy> last_;  // Held back, as the next call may be its wait.
};

}  // namespace

void replay_threads(sql::Database& database, const Identities& identities, std::int64_t origin,
                    TraceBuilder& builder) {
  Replay replay{database, identities, origin, builder};
  const std::string with_calls = fmt::format(
      "SELECT {}, calls.process, thread, calls.start, calls.end, kind, shape, direction, calls.bytes "
      "FROM calls LEFT JOIN copies ON call = +calls.rowid ORDER BY 14, 15, 16, 17, 18",
      copy_columns);
  for (sql::Statement row{database, with_calls.c_str()}; row.step();) {
    const DeviceCopy copy = copy_in(row);
    replay.add(call_in(row), copy.parts > 0 ? std::optional{copy} : std::nullopt);
  }
  replay.flush();
  if (replay.unknown_copies() > 0) {
    builder.note(fmt::format(
        "Left out are copy calls that the profile has no transfer for, as when it ends too soon: {}.",
        format_count(replay.unknown_copies())));
  }
  // A profile that ends in the middle of a step always lacks a few.
  if (replay.unknown_copies() > replay.known_copies() / 10) builder.mark_incomplete();
  const std::string without = fmt::format("SELECT {} FROM copies WHERE call IS NULL", copy_columns);
  for (sql::Statement row{database, without.c_str()}; row.step();) replay.add_without_call(copy_in(row));
}

}  // namespace copyplan::trace
