#include "cli/rerouting/savings.hpp"

#include <algorithm>
#include <vector>

namespace copyplan::cli {
namespace {

using intercept::CopyGroup;
using intercept::CopyKind;

// A profile, or a timing of part of one copy, may miss a program's plain calls by this factor either way.
// Their data may be cached or not, and their pages small or huge.
constexpr double untimed_spread = 2.5;

// The mean of so many timings is trusted to within this factor. A host's pace drifts by the least of them.
double spread_of(std::uint64_t timings) { return std::max(1 + 1 / static_cast<double>(timings), 1.15); }

// The plain call's time for a group's rerouted copies. It covers no bytes if nothing is known of it.
Saving plain_time_of(const CopyGroup& group, bool is_simple) {
  const Seconds unit = seconds_in(group.unit_nanoseconds);
  const Seconds own = seconds_in(group.own_nanoseconds);
  const std::uint64_t timings = group.plain_timings;
  Saving plain{.bytes = group.bytes};
  if (timings > 0) {
    const auto time_at = [&](std::uint64_t paces, std::uint64_t count) {
      return unit * static_cast<double>(paces) / static_cast<double>(count * CopyGroup::pace_scale);
    };
    const std::uint64_t slowest = group.slowest_plain_pace;
    const std::uint64_t paces = std::max(group.plain_paces.load(), slowest);
    // The slowest may have been a stall, such as a process's first call.
    const bool stalled = timings > 1 && slowest * (timings - 1) > 2 * (paces - slowest);
    plain.likely = stalled ? time_at(paces - slowest, timings - 1) : time_at(paces, timings);
    plain.least = plain.likely / spread_of(timings);
    plain.most = time_at(paces, timings) * spread_of(timings);
  } else if (group.expected_unit_nanoseconds > 0) {
    plain.likely =
        seconds_in(group.expected_nanoseconds) * (unit / seconds_in(group.expected_unit_nanoseconds));
    plain.least = plain.likely / untimed_spread;
    // What slowed the rerouted copies, such as a file that was not cached, may have slowed the plain ones
    // too.
    plain.most = std::max(plain.likely * untimed_spread, own);
  } else {
    return {};
  }
  // A lone timing may have been a stall too. The unit is a fair guess only at a simple copy's time.
  if (timings < 2 && is_simple) plain.least = std::min(plain.least, std::max(unit, own));
  return plain;
}

Saving saving_of(const CopyGroup& group, CopyKind kind, bool is_upload) {
  const Saving plain = plain_time_of(group, kind.is_block && !kind.is_special);
  if (plain.bytes == 0) return {};
  const Seconds own = seconds_in(group.own_nanoseconds);
  Saving saving{plain.least - own, plain.likely - own, plain.most - own, plain.bytes};
  if (!is_upload || !kind.is_special) return saving;
  // An upload that does not wait saves nothing if the program then waits for the link or a kernel, be it in a
  // later call or for room in the ring.
  saving.least = std::min(saving.least, Seconds{});
  saving.likely = std::max(saving.likely - seconds_in(group.waiting_nanoseconds), saving.least);
  return saving;
}

Saving saving_of(const intercept::CopyGroups& groups, bool is_upload) {
  Saving saving;
  for (std::size_t index = 0; index < groups.size(); ++index)
    saving += saving_of(groups[index], CopyKind::at(index), is_upload);
  return saving;
}

Saving saving_of(const intercept::Prefaulted& pinning) {
  const Seconds plain = seconds_in(pinning.plain_nanoseconds);
  const Seconds own = seconds_in(pinning.own_nanoseconds);
  return {plain / spread_of(1) - own, plain - own, plain * spread_of(1) - own, pinning.all.bytes};
}

// As a forward and a backward pass do: their calls do not overlap, and each sleeps while another works. The
// threads together then use no more CPU time than passes, and little less.
bool threads_take_turns(const intercept::Counters& counters) {
  std::uint64_t first = UINT64_MAX;
  std::uint64_t last = 0;
  std::uint64_t cpu = 0;
  Bytes bytes = 0;
  for (const intercept::ThreadActivity& thread : counters.threads) {
    if (thread.bytes == 0) continue;
    first = std::min(first, thread.first.load());
    last = std::max(last, thread.last.load());
    cpu += thread.cpu_nanoseconds;
    bytes += thread.bytes;
  }
  const double cores = static_cast<double>(cpu) / static_cast<double>(last - first);
  return counters.overlapped_bytes <= bytes / 50 && cores > 0.7 && cores < 1.15;
}

// The largest share of the bytes that threads moved one after another, with no two at work in the same
// period.
double sequential_share(const intercept::Counters& counters) {
  struct Period {
    std::uint64_t first, last;
    Bytes bytes;
    Bytes with_earlier = 0;
  };
  std::vector<Period> periods;
  for (const intercept::ThreadActivity& thread : counters.threads) {
    if (thread.bytes > 0) periods.push_back({thread.first, thread.last, thread.bytes});
  }
  std::ranges::sort(periods, {}, &Period::last);
  Bytes all = 0;
  Bytes most = 0;
  for (Period& period : periods) {
    Bytes earlier = 0;
    for (const Period& other : periods) {
      if (other.last <= period.first) earlier = std::max(earlier, other.with_earlier);
    }
    period.with_earlier = earlier + period.bytes;
    most = std::max(most, period.with_earlier);
    all += period.bytes;
  }
  return all == 0 ? 1 : static_cast<double>(most) / static_cast<double>(all);
}

}  // namespace

Saving& Saving::operator+=(const Saving& more) {
  return *this = {least + more.least, likely + more.likely, most + more.most, bytes + more.bytes};
}

Savings estimate_savings(const intercept::Counters& counters) {
  Savings savings{saving_of(counters.upload_groups, true), saving_of(counters.download_groups, false),
                  saving_of(counters.pinning)};
  const Seconds setup = seconds_in(counters.setup_nanoseconds);
  Saving& all = savings.in_calls;
  for (const Saving& part : {savings.uploads, savings.downloads, savings.pinning, {-setup, -setup, -setup}})
    all += part;
  // Threads that work in the same period may take turns, and then their savings add up, or they may not.
  const double share = threads_take_turns(counters) ? 1 : sequential_share(counters);
  savings.on_clock = {std::min(all.least, all.least * share), all.likely * share,
                      std::max(all.most, all.most * share), all.bytes};
  return savings;
}

}  // namespace copyplan::cli
