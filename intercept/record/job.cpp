#include "intercept/record/job.hpp"

#include <unistd.h>

#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept::record {
namespace {

constinit std::atomic<Tables*> mapped_tables{};
constinit pthread_once_t tables_opened = PTHREAD_ONCE_INIT;
constinit pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit ProcessRow* process_row = nullptr;
constinit bool process_is_counted = false;

void become_new_process() {
  process_mutex = PTHREAD_MUTEX_INITIALIZER;
  process_row = nullptr;
  process_is_counted = false;
}

void open_tables() {
  const ErrnoGuard keep_errno;
  auto* const mapped = static_cast<Tables*>(map_job_file(tables_variable, sizeof(Tables)));
  if (!mapped || mapped->size != sizeof(Tables)) return;
  ++mapped->programs;
  mapped->under_run += reroutes() ? 1 : 0;
  pthread_atfork(nullptr, nullptr, become_new_process);
  mapped_tables = mapped;
}

// Now, since the program may clear its environment or give up its rights. No hook relies on this having run.
[[gnu::constructor]] void enter_traced_process() { pthread_once(&tables_opened, open_tables); }

// Null if the tables have no room for it. The caller holds the ProcessLock.
ProcessRow* own_process_row() {
  if (process_is_counted) return process_row;
  process_is_counted = true;
  const auto index = static_cast<std::size_t>(tables().process_count++);
  if (index >= tables().processes.size()) return nullptr;
  process_row = &tables().processes[index];
  process_row->id = getpid();
  store(process_row->name, program_invocation_short_name);
  return process_row;
}

constexpr int first_step_bits = 14;  // 16 µs.

// Of this process's timeline.
constinit const ProcessRow* timeline_of = nullptr;
constinit Nanoseconds timeline_start = 0;
constinit int step_bits = first_step_bits;

void add_to(Sum& sum, std::int64_t value) {
  if (value != 0) sum.fetch_add(value, std::memory_order_relaxed);
}

void add_to_totals(const CallRecord& entry, int sign) {
  Totals* const totals = tables().totals_of(entry.kind);
  if (!totals) return;
  add_to(totals->calls, sign * entry.calls);
  add_to(totals->bytes, sign * entry.bytes);
  add_to(totals->parts, sign * entry.parts);
  add_to(totals->own, sign * entry.own);
  add_to(totals->waited, sign * entry.waited);
  if (sign > 0 && entry.measured) totals->add_time(entry.own);
}

void merge(Step& step, const Step& more) {
  if (more.start == 0) return;
  step.start = step.start == 0 ? more.start : std::min(step.start, more.start);
  step.end = std::max(step.end, more.end);
  step.own += more.own;
  step.waited += more.waited;
  step.calls += more.calls;
  step.bytes += more.bytes;
  if (more.longest < step.longest) return;
  step.longest = more.longest;
  step.longest_kind = more.longest_kind;
}

void double_steps(ProcessRow& process) {
  for (std::size_t index = 1; index < process.timeline.size(); ++index) {
    const Step moved = process.timeline[index];
    if (moved.start == 0) continue;
    process.timeline[index] = {};
    merge(process.timeline[index / 2], moved);
  }
  ++step_bits;
}

// `before` is what the timeline has of it already.
void add_to_timeline(const CallRecord& entry, const CallRecord& before) {
  const ProcessLock lock;
  ProcessRow* const process = own_process_row();
  if (!process || entry.start == 0) return;
  if (process != timeline_of) {
    timeline_of = process;
    timeline_start = entry.start;
    step_bits = first_step_bits;
  }
  const auto since = static_cast<std::size_t>(std::max<Nanoseconds>(entry.start - timeline_start, 0));
  while (since >> step_bits >= process->timeline.size()) double_steps(*process);
  merge(process->timeline[since >> step_bits],
        {entry.start, entry.end, entry.own - before.own, entry.waited - before.waited,
         entry.calls - before.calls, entry.bytes - before.bytes, entry.own + entry.waited, entry.kind});
}

}  // namespace

bool is_on() {
  if (!mapped_tables) enter_traced_process();
  return mapped_tables != nullptr;
}

Tables& tables() { return *mapped_tables; }

ProcessLock::ProcessLock() { pthread_mutex_lock(&process_mutex); }
ProcessLock::~ProcessLock() { pthread_mutex_unlock(&process_mutex); }

std::uint8_t device_index(Api api, std::string_view name, const std::array<unsigned char, 16>& uuid) {
  const std::string_view uuid_bytes{reinterpret_cast<const char*>(uuid.data()), uuid.size()};
  const std::uint64_t key = mix(mix(static_cast<std::uint64_t>(api), name), uuid_bytes);
  return static_cast<std::uint8_t>(index_in(tables().devices, key, [&](DeviceRow& row) {
    row.api = api;
    store(row.name, name);
    row.uuid = uuid;
  }));
}

void enter(const CallRecord& entry) {
  add_to_totals(entry, 1);
  add_to_timeline(entry, {.calls = 0});
}

void correct(const CallRecord& entered, const CallRecord& better) {
  add_to_totals(better, 1);
  add_to_totals(entered, -1);
  add_to_timeline(better, entered);
}

void add_time(Kind kind, Sum Totals::*sum, Nanoseconds time) {
  if (Totals* const totals = tables().totals_of(kind)) add_to(totals->*sum, time);
}

}  // namespace copyplan::intercept::record
