#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planner/model/profile.hpp"
#include "trace/trace.hpp"

namespace copyplan::trace {

// docs/trace.md describes them. Those that `diagnose` knows too have the same id there.
enum class Cause {
  not_pinned,
  page_faults,
  many_small_copies,
  queued_work,
  pinned_each_time,
  degraded_link,
  duplicate,
  round_trip,
  implicit_transfer,
  no_overlap,
};
constexpr auto names_of(Cause /*tag*/) {
  return spelled("not_pinned", "page_faults", "many_small_copies", "queued_work", "pinned_each_time",
                 "degraded_link", "duplicate", "round_trip", "implicit_transfer", "no_overlap");
}

// One cause at one site. Its texts may hold a program's own names, which are not escaped.
struct Finding {
  Cause cause = Cause::not_pinned;
  std::uint32_t site = 0;              // An index into Trace::sites.
  std::string where;                   // "serve.py:41 (load)".
  std::optional<Direction> direction;  // Absent for pinning.
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Seconds time{};                 // What the calls took. For queued_work, their wait.
  std::optional<Seconds> saving;  // By the fix. Absent where it takes a profile to tell; 0 for queued_work.
  bool fixed_by_run = false;
  std::string what;                   // "8.8 GB up from pageable memory at 5.2 GB/s; this link does 54 GB/s".
  std::string fix;                    // Whole sentences. Code stands between backquotes.
  std::vector<std::uint32_t> groups;  // Indices into Trace::groups.
};

struct Totals {
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Seconds time{};  // Without waits for earlier work.
};

struct Analysis {
  Totals uploads;
  Totals downloads;
  std::optional<Seconds> recoverable;  // What `copyplan run` would save. Absent without a profile.
  std::vector<Finding> findings;       // The largest saving first, and no second in two savings.
  std::string summary;                 // The report's first line.
  std::string provenance;          // Which profiles the prices come from, as a sentence. Empty without any.
  std::vector<std::string> notes;  // The trace's own, and what limits the prices.
};

// The profile that prices each of Trace::devices. One that is null or missing gets no prices.
using Profiles = std::vector<std::shared_ptr<const ServedProfile>>;

Analysis analyze(const Trace& trace, const Profiles& profiles);

// What --json prints, as docs/formats.md describes it. It ends with a newline.
std::string analysis_json(const Trace& trace, const Analysis& analysis);

// "serve.py:41 (load)", with the file's folders left out.
std::string describe(const Site& site);

}  // namespace copyplan::trace
