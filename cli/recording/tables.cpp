#include "cli/recording/recording.hpp"

#include <bit>
#include <fstream>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan::cli {
namespace {

namespace record = intercept::record;

// A process that is killed in the middle of a correction may leave a sum below zero.
std::uint64_t recorded_amount(std::int64_t sum) {
  return static_cast<std::uint64_t>(std::max<std::int64_t>(sum, 0));
}
Seconds recorded_time(record::Nanoseconds time) {
  return Seconds{static_cast<double>(recorded_amount(time)) / 1e9};
}

template <class Enum>
bool is_named(std::size_t value) {
  return value < names_of(Enum{}).size();
}

std::string uuid_text(const std::array<unsigned char, 16>& uuid) {
  if (uuid == decltype(record::DeviceRow::uuid){}) return {};
  std::string text;
  for (std::size_t i = 0; i < uuid.size(); ++i)
    text += fmt::format("{}{:02x}", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "", uuid[i]);
  return text;
}

// Its id alone could be that of a zombie, or of another process in another namespace.
bool still_records(const trace::Process& process) {
  std::string mappings;
  std::getline(std::ifstream{fmt::format("/proc/{}/maps", process.id)}, mappings, '\0');
  return mappings.find("/libcopyplan-record.so") != std::string::npos;
}

class TablesReader {
 public:
  TablesReader(const record::Tables& tables, record::Nanoseconds start) : tables_{tables}, start_{start} {}

  trace::Trace take() && {
    trace_.hashed = tables_.hash;
    for (const record::Totals& totals : tables_.totals) add_totals(totals);
    for (const record::Totals& totals : tables_.totals_without_site) add_totals(totals);
    const std::size_t processes = std::min(recorded_amount(tables_.process_count), tables_.processes.size());
    for (const record::ProcessRow& process : std::span{tables_.processes}.first(processes))
      add_process(process);
    std::ranges::stable_sort(trace_.timeline, {}, &trace::Span::start);
    add_notes();
    return std::move(trace_);
  }

 private:
  // Two stacks, or two processes, may have found the same line.
  std::uint32_t site_index(record::RowIndex row) {
    const trace::Site& site = sites_[row];
    const auto [found, is_new] = site_indices_.try_emplace(
        {site.file, site.line, site.function, site.via, site.callee}, trace_.sites.size());
    if (is_new) trace_.sites.push_back(site);
    return found->second;
  }

  std::uint32_t device_index(std::uint8_t row) {
    const auto [found, is_new] = device_indices_.try_emplace(row, trace_.devices.size());
    if (!is_new) return found->second;
    trace::TracedDevice& device = trace_.devices.emplace_back();
    const record::DeviceRow& known = tables_.devices[row];
    if (known.ready && is_named<Api>(static_cast<std::size_t>(known.api)))
      device = {known.api, recorded_text(known.name), uuid_text(known.uuid)};
    return found->second;
  }

  std::optional<std::uint32_t> group_index(record::Kind kind) {
    if (kind.site >= sites_.size() || kind.device >= tables_.devices.size() ||
        !is_named<trace::Operation>(kind.operation) || !is_named<trace::HostMemory>(kind.memory) ||
        !is_named<trace::Shape>(kind.shape))
      return {};
    const trace::Group group{site_index(kind.site), device_index(kind.device),
                             trace::Operation{kind.operation}, trace::HostMemory{kind.memory},
                             trace::Shape{kind.shape}};
    kind.site = static_cast<record::RowIndex>(group.site);
    kind.properties = 0;
    const auto [found, is_new] =
        group_indices_.try_emplace(std::bit_cast<std::uint64_t>(kind), trace_.groups.size());
    if (is_new) trace_.groups.push_back(group);
    return found->second;
  }

  void add_totals(const record::Totals& totals) {
    const auto kind = std::bit_cast<record::Kind>(totals.key.load());
    // Corrections may have taken all calls out of it, but they leave the times around the calls.
    const bool is_used =
        totals.calls > 0 || totals.kernels > 0 || totals.host_work > 0 || totals.run_ahead > 0;
    const auto index = is_used ? group_index(kind) : std::nullopt;
    if (!index) return;
    trace::Group& group = trace_.groups[*index];
    group.overlappable_kernels += recorded_time(totals.kernels);
    group.host_work += recorded_time(totals.host_work);
    group.run_ahead += recorded_time(totals.run_ahead);
    if (totals.calls <= 0) return;
    const trace::Share all{recorded_amount(totals.calls), recorded_amount(totals.bytes),
                           recorded_time(totals.own)};
    const auto share_if = [&](record::Property property) {
      return (kind.properties & property) != 0 ? all : trace::Share{};
    };
    const bool is_pin = group.operation == trace::Operation::pin;
    group.add({.calls = all.calls,
               .bytes = all.bytes,
               .parts = recorded_amount(totals.parts),
               .time = all.time,
               .waited = recorded_time(totals.waited),
               .fastest = recorded_time(totals.fastest),
               .slowest = recorded_time(totals.slowest),
               .untimed = share_if(record::untimed),
               .blocking = share_if(record::blocking),
               .reroutable = share_if(record::reroutable),
               .untouched = share_if(record::untouched),
               .back_to_back = share_if(record::back_to_back),
               .overlappable = share_if(record::overlappable),
               .duplicate = is_pin ? trace::Share{} : share_if(record::repeated),
               .round_trip = share_if(record::round_trip),
               .repinned = is_pin ? share_if(record::repeated) : trace::Share{},
               .uncached = share_if(record::uncached),
               .same_source = share_if(record::same_source),
               .in_burst = share_if(record::in_burst)});
  }

  void add_process(const record::ProcessRow& row) {
    const auto process = static_cast<std::uint32_t>(trace_.processes.size());
    trace_.processes.push_back({recorded_text(row.name), row.id});
    for (const record::Step& step : row.timeline) {
      const auto group =
          step.start >= start_ && step.end >= step.start ? group_index(step.longest_kind) : std::nullopt;
      if (!group) continue;
      // Threads and streams run side by side, so their times may add up to more than has passed.
      const Seconds length = recorded_time(step.end - step.start);
      const Seconds busy = std::min(recorded_time(step.own), length);
      trace_.timeline.push_back({process, *group, recorded_time(step.start - start_), length, busy,
                                 std::min(recorded_time(step.waited), length - busy),
                                 recorded_amount(step.calls), recorded_amount(step.bytes)});
    }
  }

  void add_notes() {
    const auto note = [&](std::int64_t count, std::string_view text) {
      if (count > 0)
        trace_.notes.push_back(fmt::format("{}: {}.", text, format_count(recorded_amount(count))));
    };
    if (tables_.programs == 0)
      trace_.notes.emplace_back("No process could be entered, so nothing was recorded.");
    if (tables_.under_run > 0)
      trace_.notes.emplace_back(
          "It ran under `copyplan run`, so the times are those of the copies as that made them.");
    note(tables_.captured, "Copies that went into CUDA graphs, whose replays are not counted");
    note(tables_.without_site, "Calls for whose sites the recording had no room");
    note(tables_.lost, "Calls for which the recording had no room");
    note(tables_.unknown_python, "Processes whose build of Python is unknown, and whose sites are native");
    note(tables_.process_count - std::ssize(tables_.processes),
         "Processes that are counted, but have no timeline");
    const auto running = std::ranges::count_if(trace_.processes, still_records);
    note(running, "Processes that outlived the program, and whose later copies are missing");
    trace_.incomplete = tables_.captured > 0 || tables_.lost > 0 || running > 0;
  }

  const record::Tables& tables_;
  record::Nanoseconds start_;
  std::vector<trace::Site> sites_ = recorded_sites(tables_);
  std::map<std::tuple<std::string, std::uint32_t, std::string, std::string, std::string>, std::uint32_t>
      site_indices_;
  std::map<std::uint8_t, std::uint32_t> device_indices_;
  std::map<std::uint64_t, std::uint32_t> group_indices_;
  trace::Trace trace_;
};

// Where each row of `inner` lies in `outer`. `copy` fills in one that is new there.
template <class Rows>
std::vector<record::RowIndex> merge_rows(const Rows& inner, Rows& outer, auto copy) {
  std::vector<record::RowIndex> places;
  places.reserve(std::size(inner));
  for (const auto& row : inner)
    places.push_back(row.ready ? record::index_in(outer, row.key, [&](auto& fresh) { copy(row, fresh); })
                               : 0);
  return places;
}

// The program could have written anything into its tables.
record::RowIndex place_of(const std::vector<record::RowIndex>& places, std::size_t row) {
  return row < places.size() ? places[row] : 0;
}

}  // namespace

trace::Trace read_tables(const record::Tables& tables, record::Nanoseconds start, record::Nanoseconds end) {
  trace::Trace trace = TablesReader{tables, start}.take();
  trace.wall = recorded_time(end - start);
  return trace;
}

void merge_tables(const record::Tables& inner, record::Tables& outer) {
  using record::Tables;
  const auto devices = merge_rows(inner.devices, outer.devices, [](const auto& from, auto& to) {
    std::tie(to.api, to.name, to.uuid) = std::tie(from.api, from.name, from.uuid);
  });
  const auto modules =
      merge_rows(inner.modules, outer.modules, [](const auto& from, auto& to) { to.path = from.path; });
  const auto sites = merge_rows(inner.sites, outer.sites, [&](const auto& from, auto& to) {
    std::tie(to.framework, to.line, to.depth, to.frames, to.file, to.function, to.via, to.callee) = std::tie(
        from.framework, from.line, from.depth, from.frames, from.file, from.function, from.via, from.callee);
    for (record::NativeFrame& frame : to.frames) frame.module = place_of(modules, frame.module);
  });
  const auto in_outer = [&](record::Kind kind) {
    kind.site = place_of(sites, kind.site);
    kind.device = static_cast<std::uint8_t>(place_of(devices, kind.device));
    return kind;
  };

  for (const auto rows : {std::span<const record::Totals>{inner.totals}, {inner.totals_without_site}}) {
    for (const record::Totals& from : rows) {
      auto* const to =
          from.key == 0 ? nullptr : outer.totals_of(in_outer(std::bit_cast<record::Kind>(from.key.load())));
      if (!to) continue;
      using record::Totals;
      for (const auto sum : {&Totals::calls, &Totals::bytes, &Totals::parts, &Totals::own, &Totals::waited,
                             &Totals::kernels, &Totals::host_work, &Totals::run_ahead})
        to->*sum += from.*sum;
      if (from.fastest == 0) continue;
      to->add_time(from.fastest);
      to->add_time(from.slowest);
    }
  }

  const auto first = static_cast<std::size_t>(outer.process_count.fetch_add(inner.process_count));
  const auto count = std::min(static_cast<std::size_t>(inner.process_count), inner.processes.size());
  for (std::size_t index = 0; index < count && first + index < outer.processes.size(); ++index) {
    record::ProcessRow& process = outer.processes[first + index] = inner.processes[index];
    for (record::Step& step : process.timeline) step.longest_kind = in_outer(step.longest_kind);
  }
  for (const auto sum : {&Tables::programs, &Tables::under_run, &Tables::captured, &Tables::without_site,
                         &Tables::lost, &Tables::unknown_python}) {
    outer.*sum += inner.*sum;
  }
}

}  // namespace copyplan::cli
