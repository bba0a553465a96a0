#include <doctest/doctest.h>

#include <algorithm>
#include <sstream>

#include "cli/render/answer_text.hpp"
#include "cli/render/output.hpp"
#include "cli/verb.hpp"
#include "made_up/devices.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan::cli {
namespace {

CommandLine parse_words(const std::string& text) {
  std::vector<std::string> words;
  std::istringstream stream{text};
  for (std::string word; stream >> word;) words.push_back(word);
  return parse_command_line(words);
}

// The cells of a bar, as "#" and ".".
std::string cells_of(std::string_view bar) {
  std::string cells;
  while (!bar.empty()) {
    const bool full = bar.starts_with("█");
    cells += full ? '#' : '.';
    bar.remove_prefix(std::string_view{full ? "█" : "·"}.size());
  }
  return cells;
}

TEST_CASE("options are read before and after the verb, and a value may be a verb's name") {
  const CommandLine line = parse_words("--db plan --reuse 4 plan 15 MB --json --direction=d2h");
  CHECK(line.verb->name == "plan");
  CHECK(line.arguments.text("--db") == "plan");
  CHECK(line.arguments.json());
  CHECK(read_request(line.arguments) ==
        PlanRequest{.bytes = 15'000'000, .direction = Direction::d2h, .reuse = 4});
}

TEST_CASE("an operand is kept whole, and may look like an option after --") {
  CHECK(read_request(parse_words("plan [720,1280,3] --dtype uint8").arguments).bytes == 720 * 1280 * 3);
  CHECK(parse_words("import --force -- --odd.json").arguments.text("FILE") == "--odd.json");
  CHECK(parse_words("import -").arguments.text("FILE") == "-");
}

TEST_CASE("an operand that repeats keeps each word, and all that follows --") {
  const CommandLine line = parse_words("plan --json -- prog --help [a,b] -- --db= x");
  CHECK(line.reply.empty());
  CHECK(joined(line.arguments.all("SIZE"), "|") == "prog|--help|[a,b]|--|--db=|x");
  CHECK(joined(parse_words("plan a --json b -- -c").arguments.all("SIZE"), "|") == "a|b|-c");
}

TEST_CASE("a request that verify prints reads back as the same request") {
  for (const PlanRequest& request : random_requests({made_up::profile_of()}, 7, 200)) {
    const std::string text = spell_request(request);
    CAPTURE(text);
    PlanRequest again = read_request(parse_words("plan " + text).arguments);
    if (request.compute) {
      REQUIRE(again.compute);
      CHECK(*again.compute / *request.compute == doctest::Approx(1));
      again.compute = request.compute;
    }
    CHECK(again == request);
  }
}

TEST_CASE("bars meet at the crossover, under the axis's label for its size") {
  const std::vector<Range> ranges{{1, 999'999, pageable_copy}, {1'000'000, {}, pageable_staged}};
  const RangeChart chart = draw_ranges(ranges, 33);
  CHECK(chart.axis == "1 B      1 KB     1 MB     1 GB");
  CHECK(cells_of(chart.bars[0]) == "##################...............");
  CHECK(cells_of(chart.bars[1]) == "..................###############");
}

TEST_CASE("the narrowest and the farthest range are both visible") {
  const std::vector<Range> ranges{{1, 999, pageable_copy},
                                  {1000, 1001, pinned_copy},
                                  {1002, max_bytes - 1, pageable_copy},
                                  {max_bytes, {}, pinned_copy}};
  for (const std::string& bar : draw_ranges(ranges, 40).bars)
    CHECK(cells_of(bar).find('#') != std::string::npos);
}

TEST_CASE("foreign text stays text in CSV") {
  CHECK(csv_text("NVIDIA H100") == "NVIDIA H100");
  CHECK(csv_text("a,\"b\"") == "\"a,\"\"b\"\"\"");
  CHECK(csv_text("a;=1") == "\"a;=1\"");
  CHECK(csv_text("\x1b[2J") == "\\x1b[2J");
  for (const std::string formula : {"=1+1", "+1", "-1", "@SUM(A1)", "  =1"})
    CHECK(csv_text(formula) == "'" + formula);
}

TEST_CASE("width counts characters, not bytes") { CHECK(width_of("520 µs") == 6); }

}  // namespace
}  // namespace copyplan::cli
