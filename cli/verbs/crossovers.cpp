#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "formats/plan_json.hpp"
#include "formats/profile_json.hpp"
#include "formats/request_fields.hpp"
#include "planner/advisor.hpp"
#include "planner/plan_notes.hpp"

namespace copyplan::cli {
namespace {

// The rows or pieces that the payload is made of; 1 if it is one block.
std::uint64_t parts_of(const PlanRequest& request) {
  return request.pieces.value_or(request.rows.value_or(1));
}

Bytes part_size(Bytes size, std::uint64_t parts) { return (size + parts - 1) / parts; }

void print_range_chart(std::span<const Range> ranges, const PlanRequest& request) {
  const std::uint64_t parts = parts_of(request);
  const std::size_t text_width = parts > 1 ? 56 : 42;
  const RangeChart chart = draw_ranges(ranges, line_width() - text_width);
  Table table{{">From", request.rows ? ">Row width" : ">Piece size", "Best", chart.axis}};
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const Bytes from = std::max<Bytes>(ranges[i].from_bytes, parts);
    table.add({format_size(from), parts > 1 ? format_size(part_size(from, parts)) : "",
               std::string{name_of(ranges[i].strategy)}, chart.bars[i]});
  }
  table.print("  ");
}

std::string describe_crossing_size(Bytes size, const PlanRequest& request, std::optional<int> element_bits) {
  std::vector<std::string> other_units;
  if (element_bits) other_units.push_back(counted(part_size(size * 8, *element_bits), "element"));
  if (parts_of(request) > 1) {
    other_units.push_back(fmt::format("{} a {}", format_count(part_size(size, parts_of(request))),
                                      request.rows ? "row" : "piece"));
  }
  return counted(size, "byte") + (other_units.empty() ? "" : " (" + joined(other_units, "; ") + ')');
}

void print_crossings(const Advisor& advisor, const PlanRequest& request, std::optional<int> element_bits) {
  const std::span<const Range> ranges = advisor.ranges();
  print_line();
  if (ranges.size() == 1) {
    print_line(fmt::format("  No crossover: {} is best at every size.", name_of(ranges[0].strategy)));
  }
  for (std::size_t i = 1; i < ranges.size(); ++i) {
    const QuickAnswer answer = advisor.choose(ranges[i].from_bytes);
    print_wrapped("  ",
                  fmt::format("At {}, {} replaces {}; it takes {} there{}.",
                              describe_crossing_size(ranges[i].from_bytes, request, element_bits),
                              name_of(ranges[i].strategy), name_of(ranges[i - 1].strategy),
                              format_time(answer.seconds), answer.extrapolated ? ", extrapolated" : ""));
  }
}

std::vector<std::string> notes_on_ranges(const ServedProfile& served, const PlanRequest& request) {
  const Form form = extent_of(request, 1, Widths::aligned).contiguous ? Form::contiguous : Form::shaped;
  std::vector<std::string> notes =
      standing_notes(served, request, strategies_for(served.profile, served.policy, request, form));
  if (const auto filled = size_without_gaps(request)) {
    notes.push_back(fmt::format(
        "At {} the rows fill their pitch. From there on, the ranges are those of one contiguous copy.",
        format_size(*filled)));
  } else if (request.rows && form == Form::contiguous) {
    notes.emplace_back(
        "Without a --pitch the rows have no gaps between them, so this is one contiguous copy.");
  }
  return notes;
}

int run_crossovers(const Arguments& arguments) {
  const PlanRequest request = read_request(arguments);
  Source source{arguments};
  const auto served = source.served_here(arguments.text("--device"));
  const Advisor advisor{served, request};
  const std::vector<std::string> notes = notes_on_ranges(*served, request);
  if (arguments.json()) {
    Json answer = ranges_to_json(advisor.ranges(), request);
    answer["device"] = device_to_json(served->profile.device);
    answer["request"] = request_to_json(request);
    answer["basis"] = name_of(served->basis);
    answer["notes"] = notes;
    source.print_json(std::move(answer));
    return 0;
  }
  print_request(request, served->profile.device);
  print_line();
  print_range_chart(advisor.ranges(), request);
  print_crossings(advisor, request, arguments.parsed("--dtype", parse_dtype_bits));
  print_notes(notes);
  source.print_provenance(*served);
  return 0;
}

}  // namespace

Verb crossovers_verb() {
  return {
      .name = "crossovers",
      .summary = "The ranges of size, and the best strategy in each",
      .description =
          "Shows which strategy is best at each size, and the sizes at which that changes. Where two are "
          "within each other's noise, the simpler one keeps the range. With --pieces or --rows, the "
          "count stays fixed, and the sizes are also given per piece or row.",
      .options = with_request_options({}),
      .examples = {{"From what size does registering beat a plain copy?",
                    "copyplan crossovers --exclude pageable/staged"},
                   {"Copy or zero-copy, for a buffer that lives long?",
                    "copyplan crossovers --memory any --reuse 15000 --gpu-passes 1"},
                   {"Batched copies or a gather kernel?",
                    "copyplan crossovers --pieces 4096 --memory pinned"}},
      .run = run_crossovers,
  };
}

}  // namespace copyplan::cli
