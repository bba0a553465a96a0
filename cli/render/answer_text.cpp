#include "cli/render/answer_text.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"
#include "planner/explain/calls.hpp"

namespace copyplan::cli {
namespace {

std::string describe_way(Direction direction, const Device& device) {
  if (direction == Direction::d2h) return title_of(device) + " to host";
  if (direction == Direction::duplex) return "each way at once between host and " + title_of(device);
  return "host to " + title_of(device) + (direction == Direction::roundtrip ? " and back" : "");
}

std::string_view words_for(Memory memory) {
  switch (memory) {
    case Memory::pageable:
      break;
    case Memory::warm:
      return "memory in the CPU's cache";
    case Memory::fresh:
      return "untouched memory";
    case Memory::file:
      return "a mapped file";
    case Memory::pinned:
      return "pinned memory";
    case Memory::any:
      return "memory allocated as advised";
  }
  return "pageable memory";
}

std::string describe_memory(const PlanRequest& request) {
  const std::string_view one_way = request.direction == Direction::h2d ? "from" : "into";
  return fmt::format("{} {}", legs_of(request.direction).size() > 1 ? "in" : one_way,
                     words_for(request.memory));
}

std::string times(double count) { return count == 1 ? "once" : fmt::format("{:g} times", count); }

std::string describe_passes(std::string_view who, double passes) {
  if (passes == 0) return fmt::format("{} none of it", who);
  if (passes < 1) return fmt::format("{} {} of it", who, format_percent(passes));
  return fmt::format("{} it {}", who, times(passes));
}

std::string describe_parts(const PlanRequest& request, std::uint64_t count, std::string_view noun) {
  std::string parts = "in " + counted(count, noun);
  if (request.bytes == 0) return parts;
  const bool exact = request.bytes % count == 0;
  return fmt::format("{} of {}{}", parts, exact ? "" : "about ", counted(request.bytes / count, "byte"));
}

std::vector<std::string> further_assumptions(const PlanRequest& request) {
  std::vector<std::string> parts;
  if (request.rows) parts.push_back(describe_parts(request, *request.rows, "row"));
  if (request.pitch) parts.push_back("host pitch " + format_count(*request.pitch));
  if (request.device_pitch) parts.push_back("device pitch " + format_count(*request.device_pitch));
  if (request.pieces) parts.push_back(describe_parts(request, *request.pieces, "scattered piece"));
  if (request.gpu_passes) {
    const bool writes = request.direction == Direction::d2h;
    parts.push_back(describe_passes(writes ? "a kernel writes" : "a kernel reads", *request.gpu_passes));
  }
  if (request.cpu_passes) parts.push_back(describe_passes("the CPU reads", *request.cpu_passes));
  if (request.compute) parts.push_back(fmt::format("beside {} of compute", format_time(*request.compute)));
  if (request.threads) parts.push_back("at most " + counted(*request.threads, "thread"));
  if (request.pin_budget) parts.push_back("pinning at most " + format_size(*request.pin_budget));
  for (const Strategy strategy : request.exclude)
    parts.push_back(fmt::format("without {}", name_of(strategy)));
  if (request.sync == Sync::last) parts.emplace_back("in a burst");
  if (request.goal == Goal::cpu) parts.emplace_back("for the least CPU time");
  return parts;
}

void print_times(const Diagnosis& diagnosis) {
  const TransferPlan& plan = diagnosis.plan;
  const Bytes moved = bytes_moved(plan.request);
  Table table{{"", ">", ">", ""}};
  const auto add = [&](const char* label, const CostedChoice& candidate) {
    const Timing& timing = candidate.timing;
    table.add({label, format_time(timing.seconds), format_rate(moved, timing.seconds),
               fmt::format("{}, {} to {}{}",
                           short_call(plan.device.api, candidate.choice.strategy, plan.request.direction),
                           format_time(timing.low), format_time(timing.high),
                           candidate.extrapolated ? ", extrapolated" : "")});
  };
  table.add({"Observed", format_time(diagnosis.observed), format_rate(moved, diagnosis.observed)});
  add("Expected", diagnosis.expected);
  if (plan.best.choice.strategy != diagnosis.expected.choice.strategy) add("At best", plan.best);
  table.print("  ");
}

void print_causes(const Diagnosis& diagnosis) {
  const std::vector<Cause>& causes = diagnosis.causes;
  if (causes.empty()) return;
  print_heading("  Possible causes, the likeliest first:");
  for (std::size_t i = 0; i < causes.size(); ++i) {
    print_wrapped(fmt::format("  {}. ", i + 1), causes[i].summary);
    if (!causes[i].evidence.empty()) print_wrapped("     Evidence: ", causes[i].evidence);
    if (!causes[i].remedy.empty() && causes[i].remedy != diagnosis.next_step) {
      print_wrapped("     Remedy:   ", causes[i].remedy);
    }
  }
}

std::string describe_saving(const Diagnosis& diagnosis) {
  if (diagnosis.most_saved <= Seconds{}) return "Changing the copy itself can save nothing.";
  const double share = diagnosis.most_saved / diagnosis.observed;
  return fmt::format("Changing the copy itself can save at most {}, {} of the time observed.",
                     format_time(diagnosis.most_saved), share < 0.01 ? "under 1%" : format_percent(share));
}

}  // namespace

void print_request(const PlanRequest& request, const Device& device) {
  const std::string size = request.bytes == 0 ? "Any size" : counted(request.bytes, "byte");
  const std::string reuse = request.reuse == 1 ? "once" : counted(request.reuse, "time");
  const std::vector<std::string> more = further_assumptions(request);
  print_line(fmt::format("{}, {}, {}, used {}{}", size, describe_way(request.direction, device),
                         describe_memory(request), reuse, more.empty() ? "" : ","));
  if (!more.empty()) print_wrapped("", joined(more, ", "));
}

std::optional<Bytes> size_without_gaps(const PlanRequest& request) {
  const Bytes pitch = std::max(request.pitch.value_or(0), request.device_pitch.value_or(0));
  const std::uint64_t rows = request.rows.value_or(1);
  if (rows == 1 || pitch == 0 || pitch > max_bytes / rows) return std::nullopt;
  return rows * pitch;
}

std::string describe_range(const Range& range, const PlanRequest& request) {
  if (!range.to_bytes) {
    return range.from_bytes <= 1 ? "at every size" : fmt::format("from {} up", format_size(range.from_bytes));
  }
  if (*range.to_bytes + 1 == size_without_gaps(request)) {
    return (range.from_bytes <= 1 ? "" : "from " + format_size(range.from_bytes) + ' ') +
           "until the rows fill their pitch";
  }
  // Its end is named by the size at which the next range starts, so that neighbours show one figure.
  const std::string end = format_size(*range.to_bytes + 1);
  return range.from_bytes <= 1 ? "below " + end
                               : fmt::format("from {} to {}", format_size(range.from_bytes), end);
}

void print_notes(const std::vector<std::string>& notes) {
  if (!notes.empty()) print_line();
  for (const std::string& note : notes) print_wrapped("  Note: ", note);
}

RangeChart draw_ranges(std::span<const Range> ranges, std::size_t most_cells) {
  constexpr auto labels = spelled("1 B", "1 KB", "1 MB", "1 GB", "1 TB", "1 PB");
  const auto decade_of = [](Bytes size) { return std::log10(static_cast<double>(std::max<Bytes>(size, 1))); };

  // Far enough for the last label, and to show that the last range goes on.
  const double last_start = ranges.empty() ? 0 : decade_of(ranges.back().from_bytes);
  const auto decades = std::max<std::size_t>(11, static_cast<std::size_t>(last_start) + 2);
  const std::size_t per_decade = std::clamp<std::size_t>(most_cells / decades, 2, 4);
  const std::size_t cells = decades * per_decade;
  const auto cell_of = [&](Bytes size) {
    return static_cast<std::size_t>(std::lround(decade_of(size) * static_cast<double>(per_decade)));
  };

  RangeChart chart;
  for (std::size_t i = 0; i < labels.size() && 3 * i * per_decade + labels[i].size() <= cells; ++i) {
    chart.axis.resize(3 * i * per_decade, ' ');
    chart.axis += labels[i];
  }
  for (const Range& range : ranges) {
    const std::size_t first = cell_of(range.from_bytes);
    const std::size_t end = range.to_bytes ? std::max(first + 1, cell_of(*range.to_bytes + 1)) : cells;
    std::string& bar = chart.bars.emplace_back();
    for (std::size_t cell = 0; cell < cells; ++cell) bar += cell >= first && cell < end ? "█" : "·";
  }
  return chart;
}

void print_plan(const TransferPlan& plan, const ServedProfile& served) {
  print_request(plan.request, plan.device);
  print_line();
  print_advice(plan, served.profile, batching_of(served, plan.request));
  print_notes(plan.notes);
  if (plan.request.compute) print_overlaps(served.profile, plan.request.direction);
}

void print_diagnosis(const Diagnosis& diagnosis) {
  print_request(diagnosis.plan.request, diagnosis.plan.device);
  print_line();
  print_wrapped("  ", diagnosis.summary);
  print_line();
  print_times(diagnosis);
  print_causes(diagnosis);
  print_line();
  print_wrapped("  Next step: ", diagnosis.next_step);
  if (diagnosis.verdict != Verdict::too_fast) print_line("  " + describe_saving(diagnosis));
  print_notes(diagnosis.notes);
}

std::string describe_basis(const ServedProfile& served, Basis basis) {
  const Profile& profile = served.profile;
  std::string label = basis == Basis::extrapolated ? "Extrapolated from" : "Measured by";
  if (served.basis != Basis::measured)
    label = served.basis == Basis::stale ? "Stale: from" : "Imported: from";
  if (served.basis == Basis::borrowed)
    label = fmt::format("Borrowed from {}:", printable(profile.borrowed_from));
  return fmt::format("{} a {} probe of {}.", label, name_of(profile.effort),
                     format_timestamp(profile.measured_at));
}

void print_overlaps(const Profile& profile, std::optional<Direction> direction) {
  Table table{
      {"Copy", ">Size", "Beside", "Profiling", ">Copy alone", ">Other alone", ">Together", ">Hidden"}};
  for (const Overlap& overlap : profile.readings.overlaps) {
    if (direction && direction != Direction::roundtrip && direction != overlap.direction) continue;
    const char* profiling = overlap.profiling ? "on" : "off";
    table.add({fmt::format("{} {}", name_of(overlap.strategy), name_of(overlap.direction)),
               format_size(overlap.bytes), overlap.partner == Partner::kernel ? "a kernel" : "a copy back",
               traits(profile.device.api).has_profiling_queues ? profiling : "",
               format_time(overlap.copy_alone), format_time(overlap.partner_alone),
               format_time(overlap.together), fmt::format("{:.0f}%", overlap.hidden_share() * 100)});
  }
  if (table.empty()) return;
  print_heading(fmt::format("Overlap, as measured on two {}s", traits(profile.device.api).stream_word));
  table.print("  ");
}

void print_unavailable(const Profile& profile) {
  if (profile.unavailable.empty()) return;
  std::size_t width = 0;
  for (const Unavailable& entry : profile.unavailable)
    width = std::max(width, name_of(entry.strategy).size());
  print_heading(fmt::format("Unavailable on {}", label_of(profile.device)));
  for (const Unavailable& entry : profile.unavailable) {
    print_wrapped(fmt::format("  {:<{}}  ", name_of(entry.strategy), width),
                  (entry.failed ? "failed: " : "") + entry.reason);
  }
}

}  // namespace copyplan::cli
