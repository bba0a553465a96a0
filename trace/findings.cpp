#include "trace/findings.hpp"

#include <fmt/core.h>

#include "base/text.hpp"

namespace copyplan::trace {

Analysis analyze(const Trace& trace, const Profiles& /*profiles*/) {
  Analysis analysis{.notes = trace.notes};
  for (const Group& group : trace.groups) {
    if (group.operation != Operation::upload && group.operation != Operation::download) continue;
    Totals& totals = group.operation == Operation::upload ? analysis.uploads : analysis.downloads;
    totals.calls += group.calls;
    totals.bytes += group.bytes;
    totals.time += group.time;
  }
  analysis.summary = fmt::format("{} ran {}, and spent {} in copies.", trace.title, format_time(trace.wall),
                                 format_time(analysis.uploads.time + analysis.downloads.time));
  return analysis;
}

std::string describe(const Site& site) {
  std::string place = site.file.substr(site.file.rfind('/') + 1);
  if (place.empty()) return site.function.empty() ? "an unknown place" : site.function;
  if (site.line > 0) place += fmt::format(":{}", site.line);
  return site.function.empty() ? place : fmt::format("{} ({})", place, site.function);
}

}  // namespace copyplan::trace
