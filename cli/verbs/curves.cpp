#include <span>
#include <string>
#include <string_view>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/series_filter.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "formats/model_members.hpp"
#include "formats/profile_json.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {

void members(MemberWriter& out, const Point& point) {
  out.member("bytes", point.bytes);
  members(out, point.timing);
  out.member("samples", point.samples);
  if (point.chunk_bytes == 0) return;
  out.member("chunk_bytes", point.chunk_bytes);
  out.member("routine", point.routine);
}

}  // namespace copyplan

namespace copyplan::cli {
namespace {

// A heading, and a line for each measured point.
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

using Selection = std::vector<const Series*>;

// With no more series than this, all their points fit a screen or two.
constexpr std::size_t few_series = 4;

const std::vector<std::string_view>& measured_memories() {
  static const std::vector<std::string_view> names{name_of(Memory::pageable), name_of(Memory::warm),
                                                   name_of(Memory::fresh), name_of(Memory::file),
                                                   name_of(Memory::any)};
  return names;
}

SeriesFilter read_filter(const Arguments& arguments) {
  const auto memory = [](std::string_view text) {
    parse_word("kind of memory", text, measured_memories());
    return parse_named<Memory>("kind of memory", text);
  };
  std::vector<Strategy> strategies;
  arguments.parse_each("--strategy", [&](std::string_view list) { add_strategies(list, strategies); });
  return {
      .strategies = strategies,
      .term = arguments.named<Term>("--term"),
      .direction = arguments.parsed("--direction", parse_direction),
      .memory = arguments.parsed("--memory", memory),
      .layout = arguments.named<Layout>("--layout"),
      .piece_bytes = arguments.parsed("--piece-size", [](auto text) { return parse_size(text); }),
      .threads = arguments.parsed("--threads", [](auto text) { return parse_count_up_to(text, 1 << 16); }),
      .variants = arguments.has("--all"),
  };
}

// Unlike an export, this names each figure and adds the curve's summary.
struct SummarisedSeries {
  const Series& series;
};

void members(MemberWriter& out, const SummarisedSeries& given) {
  const auto& [key, curve] = given.series;
  const CurveSummary summary = summarise(curve);
  members(out, key);
  out.member("term", key.term);
  if (moves_data(key.term)) out.member("direction", key.direction);
  out.member("fixed_overhead_seconds", summary.fixed_overhead);
  out.member("peak_bytes_per_second", summary.peak_bytes_per_second);
  out.member("half_peak_bytes", summary.half_peak_bytes);
  out.member("points", curve.points());
}

Json curves_answer(const ServedProfile& served, const Selection& selected) {
  Profile without_series = served.profile;
  without_series.series.clear();
  Json answer = profile_to_json(without_series);
  answer.erase("series");
  answer["basis"] = name_of(served.basis);
  Json& curves = answer["curves"] = Json::array();
  for (const Series* series : selected) curves.push_back(json_of(SummarisedSeries{*series}, all_digits));
  return answer;
}

void print_summaries(const Selection& selected) {
  Table table{{"Series", ">Fixed overhead", ">Peak rate", ">Half of it from", ">Points", ">Up to"}};
  for (const Series* series : selected) {
    const CurveSummary summary = summarise(series->curve);
    const auto points = series->curve.points();
    // Allocating moves no bytes: its "peak" would be some size that the allocator had at hand.
    const Term term = series->key.term;
    const bool has_rate = points.size() > 1 && term != Term::allocate && term != Term::release;
    table.add({describe(series->key), format_time(summary.fixed_overhead),
               has_rate ? format_rate(summary.peak_bytes_per_second) : "",
               has_rate ? format_size(summary.half_peak_bytes) : "", format_count(points.size()),
               format_size(points.back().bytes)});
  }
  print_line();
  table.print("  ");
}

void print_times_by_size(const Selection& selected) {
  constexpr auto sizes = std::to_array<Bytes>({4 * KiB, 64 * KiB, MiB, 16 * MiB, 256 * MiB, GiB});
  std::vector<std::string> headings{"Time at"};
  for (const Bytes size : sizes) headings.push_back('>' + format_size(size));
  Table table{{headings.begin(), headings.end()}};
  for (const Series* series : selected) {
    const Curve& curve = series->curve;
    if (curve.points().size() == 1) continue;
    std::vector<std::string> cells{describe(series->key)};
    for (const Bytes size : sizes) {
      const bool inside = size >= curve.points().front().bytes && curve.covers(size);
      cells.push_back(inside ? format_time(curve.at(size).seconds) : "");
    }
    table.add(std::move(cells));
  }
  print_line();
  table.print("  ");
}

void print_points(const Series& series) {
  Table table{{">Bytes", ">Median", ">Low", ">High", ">Rate", ">CPU time", ">Samples", ">Chunk", "Routine"}};
  for (const Point& point : series.curve.points()) {
    const Timing& timing = point.timing;
    const bool staged = point.chunk_bytes > 0;
    table.add({format_count(point.bytes), format_time(timing.seconds), format_time(timing.low),
               format_time(timing.high), format_rate(point.bytes, timing.seconds), format_time(timing.cpu),
               format_count(point.samples), staged ? format_size(point.chunk_bytes) : "",
               staged ? std::string{name_of(point.routine)} : ""});
  }
  print_heading(describe(series.key));
  table.print("  ");
}

void print_curves(const Profile& profile, const Selection& selected, bool every_point) {
  print_line(fmt::format("{}: {} of {} series", title_of(profile.device), format_count(selected.size()),
                         format_count(profile.series.size())));
  print_summaries(selected);
  if (every_point || selected.size() <= few_series) {
    for (const Series* series : selected) print_points(*series);
  } else {
    print_times_by_size(selected);
    print_heading("  --points lists every measured point with its spread.");
  }
}

void print_buffer_lives(const Profile& profile) {
  if (profile.buffer_lives.empty()) return;
  Table table{{"Buffer", ">Size", ">Create", ">First launch", ">Later ones", ">Release", ">One copy"}};
  for (const BufferLife& life : profile.buffer_lives) {
    table.add({life.flags, format_size(life.bytes), format_time(life.create), format_time(life.first_launch),
               format_time(life.later_launch), format_time(life.release), format_time(life.one_copy)});
  }
  print_heading(
      "Transfers nobody asked for: the time beyond the kernel's own, with one pinned copy for scale");
  table.print("  ");
}

[[noreturn]] void refuse_empty_selection(const Profile& profile, const SeriesFilter& filter) {
  std::string message = fmt::format("no series of {} matches the filters", label_of(profile.device));
  for (const Strategy strategy : filter.strategies) {
    if (const Unavailable* entry = profile.why_unavailable(strategy)) {
      message += fmt::format("; {} is unavailable: {}", name_of(strategy), entry->reason);
    }
  }
  throw Exception{Failure::bad_input, message + " (`copyplan curves --all` lists them)"};
}

int run_curves(const Arguments& arguments) {
  if (arguments.json() && arguments.has("--csv")) {
    throw Exception{Failure::bad_input, "--csv and --json each name a format; give only one"};
  }
  const SeriesFilter filter = read_filter(arguments);
  Source source{arguments};
  const auto served = source.served(arguments.text("--device"));
  const Profile& profile = served->profile;
  const Selection selected = select_series(profile, filter);
  const bool unfiltered = filter == SeriesFilter{.variants = filter.variants};
  if (selected.empty() && !unfiltered) refuse_empty_selection(profile, filter);
  if (arguments.json()) {
    source.print_json(curves_answer(*served, selected));
  } else if (arguments.has("--csv")) {
    if (served->basis != Basis::measured) {
      print_notice(fmt::format("this profile is {}: {}", name_of(served->basis), served->basis_reason));
    }
    print_verbatim(curves_csv(profile.device, selected));
  } else {
    print_curves(profile, selected, arguments.has("--points"));
    if (unfiltered) {
      print_overlaps(profile);
      print_buffer_lives(profile);
      print_unavailable(profile);
    }
    source.print_provenance(*served);
  }
  return 0;
}

}  // namespace

Verb curves_verb() {
  return {
      .name = "curves",
      .summary = "The measured points, and each strategy's fixed overhead and peak rate",
      .description =
          "Shows what the probe measured. A profile has hundreds of series, so in every format those "
          "with another layout, kind of memory, kernel or wait are left out unless a filter picks them "
          "or --all is given. Without a filter, overlap, implicit OpenCL transfers and unavailable "
          "strategies follow.",
      .options = {device_option("The device, as for plan."),
                  {.name = "--strategy",
                   .value = "STRATEGY",
                   .help = "Only this, such as pinned/copy. Repeat it, or list several with commas.",
                   .choices = strategy_choices(),
                   .repeats = true},
                  {"--term", "TERM", "Only transfer, allocate, release, warmup, cpu_read or copy_and_read.",
                   choices_of<Term>()},
                  {"--direction", "DIR", "Only transfers that go h2d or d2h.", {"h2d", "d2h"}},
                  {"--memory", "KIND", "Only pageable, warm, fresh, file or any.", measured_memories()},
                  {"--layout", "LAYOUT",
                   "Only contiguous, rows, wide_rows, odd_rows, pitched_rows or pieces.",
                   choices_of<Layout>()},
                  {"--piece-size", "SIZE", "Only rows or pieces of this size."},
                  {"--threads", "N", "Only staging with this many threads."},
                  {"--all", "", "Leave out no series that matches."},
                  {"--points", "", "List every measured point. That is the default for up to four series."},
                  {"--csv", "", "Print a line for each point, as CSV."}},
      .examples = {{"Each strategy's fixed overhead and peak rate", "copyplan curves"},
                   {"The points of one curve", "copyplan curves --strategy pinned/copy --direction h2d"},
                   {"Everything, for a spreadsheet", "copyplan curves --all --csv > curves.csv"}},
      .run = run_curves,
  };
}

}  // namespace copyplan::cli
