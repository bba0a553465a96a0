#include "cli/recording/recording.hpp"

#include <bit>
#include <span>
#include <vector>

namespace copyplan::cli {
namespace {

namespace record = intercept::record;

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

void merge_tables(const record::Tables& inner, record::Tables& outer) {
  using record::Tables;
  const auto devices = merge_rows(inner.devices, outer.devices, [](const auto& from, auto& to) {
    std::tie(to.api, to.name, to.uuid) = std::tie(from.api, from.name, from.uuid);
  });
  const auto modules =
      merge_rows(inner.modules, outer.modules, [](const auto& from, auto& to) { to.path = from.path; });
  const auto sites = merge_rows(inner.sites, outer.sites, [&](const auto& from, auto& to) {
    std::tie(to.framework, to.line, to.depth, to.frames, to.file, to.function) =
        std::tie(from.framework, from.line, from.depth, from.frames, from.file, from.function);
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
      for (const auto sum :
           {&Totals::calls, &Totals::bytes, &Totals::parts, &Totals::own, &Totals::waited, &Totals::kernels})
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
