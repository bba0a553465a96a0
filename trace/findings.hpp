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
  pinning,
  blocks_host,
  repeated_upload,
  host_work,
  file_not_cached,
};
constexpr auto names_of(Cause /*tag*/) {
  return spelled("not_pinned", "page_faults", "many_small_copies", "queued_work", "pinned_each_time",
                 "degraded_link", "duplicate", "round_trip", "implicit_transfer", "no_overlap", "pinning",
                 "blocks_host", "repeated_upload", "host_work", "file_not_cached");
}

// Without findings, a trace is incomplete unless its copies were seen, timed and near the profile's rates.
enum class Verdict { healthy, findings, incomplete };
constexpr auto names_of(Verdict /*tag*/) { return spelled("healthy", "findings", "incomplete"); }

// One cause at one site. Its texts may hold a program's own names, which are not escaped.
struct Finding {
  Cause cause = Cause::not_pinned;
  std::uint32_t site = 0;              // An index into Trace::sites.
  std::string where;                   // "serve.py:41 (load)".
  std::string via;                     // The library function that made the calls, or empty.
  std::optional<Direction> direction;  // Absent for pinning.
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Seconds time{};                 // What the calls took. For queued_work and blocks_host, their wait.
  std::optional<Seconds> saving;  // By the fix. Absent where it takes a profile to tell; 0 for queued_work.
  bool fixed_by_run = false;
  std::string what;                   // "8.8 GB up from pageable memory at 5.2 GB/s; this link does 54 GB/s".
  std::string fix;                    // Whole sentences. Code stands between backquotes.
  std::vector<std::uint32_t> groups;  // Indices into Trace::groups.
};

// The findings at one line of the user's, which a report shows together.
struct ReportEntry {
  std::vector<std::size_t> findings;  // Indices into Analysis::findings, in its order.
  Seconds lost{};                     // Their savings, or their time where that is not known.
  bool only_waits = true;             // All are queued_work, and `lost` is their wait.
};

struct Totals {
  std::uint64_t calls = 0;
  Bytes bytes = 0;
  Seconds time{};  // Without waits for earlier work.
  Share untimed;
};

struct Analysis {
  Verdict verdict = Verdict::incomplete;
  Totals uploads;
  Totals downloads;
  std::optional<Seconds> recoverable;  // What `copyplan run` would save. Absent without a profile.
  std::vector<Finding> findings;       // The largest saving first, and no second in two savings.
  std::vector<ReportEntry> entries;    // The largest loss first, and those that only wait last.
  std::string summary;                 // The report's first line.
  std::string provenance;          // Which profiles the prices come from, as a sentence. Empty without any.
  std::vector<std::string> notes;  // The trace's own, and what limits the prices.

  bool has_copies() const { return uploads.calls + downloads.calls > 0; }
};

// The profile that prices each of Trace::devices. One that is null or missing gets no prices.
using Profiles = std::vector<std::shared_ptr<const ServedProfile>>;

Analysis analyze(const Trace& trace, const Profiles& profiles);

// One finding as its entry shows it.
struct EntryPart {
  const Finding& finding;
  std::string what;      // With the library's function, where that is not the one of the part before.
  std::string_view fix;  // Empty where an earlier part's fix serves, or none would save time.
};

// The largest few.
std::vector<EntryPart> parts_of(const Analysis& analysis, const ReportEntry& entry);

// "51 ms", or "2.8 GB of it timed at 51 ms" where the time does not cover all the bytes.
std::string time_text(const Totals& totals);

inline constexpr std::string_view incomplete_sentence =
    "The report is incomplete: too little is known to judge the copies.";

// What --json prints, as docs/formats.md describes it. It ends with a newline.
std::string analysis_json(const Trace& trace, const Analysis& analysis);

// "serve.py:41 (load)", with the file's folders left out.
std::string describe(const Site& site);

}  // namespace copyplan::trace
