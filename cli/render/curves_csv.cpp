#include "cli/render/curves_csv.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "formats/model_members.hpp"
#include "planner/model/profile.hpp"

namespace copyplan::cli {

std::string csv_text(std::string_view text) {
  std::string safe = printable(text);
  // A spreadsheet runs a field that starts with one of these, quoted or not.
  const std::size_t first = safe.find_first_not_of(' ');
  if (first != std::string::npos && std::string_view{"=+-@"}.find(safe[first]) != std::string_view::npos) {
    safe.insert(0, 1, '\'');
  }
  // Some locales split fields at semicolons.
  if (safe.find_first_of("\",;") == std::string::npos) return safe;
  std::string quoted = "\"";
  for (const char byte : safe) quoted.append(byte == '"' ? 2 : 1, byte);
  return quoted + '"';
}

std::string curves_csv(const Device& device, std::span<const Series* const> selected) {
  std::string csv =
      "device,device_name,term,strategy,direction,memory,layout,piece_bytes,threads,passes,allocator,wait,"
      "bytes,seconds,low_seconds,high_seconds,cpu_seconds,samples,chunk_bytes,routine,"
      "fixed_overhead_seconds,peak_bytes_per_second\n";
  for (const Series* series : selected) {
    const SeriesKey& key = series->key;
    const CurveSummary summary = summarise(series->curve);
    const std::string start = fmt::format("{},{},{},{},{},{},{},{},{},{},{},{}", label_of(device),
                                          csv_text(device.name), name_of(key.term), pair_name(key.strategy),
                                          moves_data(key.term) ? name_of(key.direction) : "",
                                          name_of(key.memory), name_of(key.layout), key.piece_bytes,
                                          key.threads, key.passes, name_of(key.allocator), name_of(key.wait));
    for (const Point& point : series->curve.points()) {
      const Timing& timing = point.timing;
      csv +=
          fmt::format("{},{},{:.5g},{:.5g},{:.5g},{:.5g},{},{},{},{:.5g},{:.0f}\n", start, point.bytes,
                      timing.seconds.count(), timing.low.count(), timing.high.count(), timing.cpu.count(),
                      point.samples, point.chunk_bytes, point.chunk_bytes > 0 ? name_of(point.routine) : "",
                      summary.fixed_overhead.count(), summary.peak_bytes_per_second);
    }
  }
  return csv;
}

}  // namespace copyplan::cli
