#include "cli/render/answer_text.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/render/output.hpp"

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

}  // namespace copyplan::cli
