#include "intercept/record/entry.hpp"

#include "intercept/record/job.hpp"

namespace copyplan::intercept::record {
namespace {

constexpr int first_step_bits = 14;  // 16 µs.

// Of this process's timeline.
constinit const ProcessRow* timeline_of = nullptr;
constinit Nanoseconds timeline_start = 0;
constinit int step_bits = first_step_bits;

void add_to(Sum& sum, std::int64_t value) {
  if (value != 0) sum.fetch_add(value, std::memory_order_relaxed);
}

void add_to_totals(const Entry& entry, int sign) {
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
void add_to_timeline(const Entry& entry, const Entry& before) {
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

void enter(const Entry& entry) {
  add_to_totals(entry, 1);
  add_to_timeline(entry, {.calls = 0});
}

void correct(const Entry& entered, const Entry& better) {
  add_to_totals(better, 1);
  add_to_totals(entered, -1);
  add_to_timeline(better, entered);
}

void add_kernel_time(Kind kind, Nanoseconds time) {
  if (Totals* const totals = tables().totals_of(kind)) add_to(totals->kernels, time);
}

}  // namespace copyplan::intercept::record
