#include "trace/trace.hpp"

#include <doctest/doctest.h>

#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "formats/json.hpp"
#include "test/trace/made_up_traces.hpp"

namespace copyplan::trace {
namespace {

// It has every member of version 1 but `slowest_seconds`, and is never edited.
std::string version1() {
  std::ostringstream text;
  text << std::ifstream{"trace/version1.trace"}.rdbuf();
  return text.str();
}

std::string refusal_of(std::string_view text) {
  try {
    parse_recording(text);
  } catch (const Exception& error) {
    CHECK(error.failure() == Failure::bad_input);
    return error.what();
  }
  return "it was read";
}

std::string refusal_with(std::string_view old, std::string_view replacement) {
  std::string text = version1();
  const std::size_t place = text.find(old);
  REQUIRE(place != std::string::npos);
  return refusal_of(text.replace(place, old.size(), replacement));
}

TEST_CASE("a recording of version 1 is read whole") {
  const std::string text = version1();
  CHECK(starts_like_recording(text));
  const Trace trace = parse_recording(text);
  CHECK(starts_like_recording(recording_text(trace)));
  CHECK(parse_json(recording_text(trace)) == parse_json(text));
  CHECK(trace.wall == Seconds{12.5});
  REQUIRE(trace.groups.size() == 5);
  CHECK(describe(trace.sites[trace.groups[1].site]) == "serve.py:88 (unload)");
  CHECK(trace.groups[1].untouched.bytes == 8 * GiB);
  CHECK(trace.groups[2].waited == Seconds{2.875});
  CHECK(trace.groups[3].repinned.calls == 49);
  CHECK_FALSE(trace.devices[1].api);
  CHECK(trace.timeline.back().start == Seconds{8});
}

TEST_CASE("the slowest call is kept") {
  Trace trace = trace_of({pageable_uploads()});
  trace.groups[0].slowest = Seconds{0.25};
  CHECK(parse_recording(recording_text(trace)).groups[0].slowest == Seconds{0.25});
}

TEST_CASE("a recording with the keys that version 1 gained later is read whole") {
  std::ostringstream text;
  text << std::ifstream{"trace/version1-via.trace"}.rdbuf();
  const Trace trace = parse_recording(text.str());
  CHECK(parse_json(recording_text(trace)) == parse_json(text.str()));
  CHECK(trace.incomplete);
  CHECK(trace.sites[0].via == "offloader.layers.fetch");
  CHECK(trace.groups[0].run_ahead == Seconds{0.25});
}

TEST_CASE("a key of a later version is passed over") {
  CHECK(refusal_with(R"("hashed")", R"("later":[1],"hashed")") == "it was read");
}

TEST_CASE("a damaged recording is refused, with the place") {
  const auto names = [](const std::string& message, std::string_view part) {
    CAPTURE(message);
    CHECK(message.find(part) != std::string::npos);
  };
  names(refusal_with(R"("version":1)", R"("version":2)"), "version 2");
  names(refusal_with(R"("site":1)", R"("site":77)"), "groups[1].site");
  names(refusal_with(R"("device":0)", R"("device":2)"), "groups[0].device");
  names(refusal_with(R"("process":0)", R"("process":1)"), "timeline[0].process");
  names(refusal_with(R"("group":0)", R"("group":5)"), "timeline[0].group");
  names(refusal_with(R"("wall_seconds":12.5)", R"("wall_seconds":-1)"), "wall_seconds");
  names(refusal_with(R"("operation":"upload")", R"("operation":"uplaod")"), "groups[0].operation");
  names(refusal_with(R"("calls":128,)", ""), "calls");
  const std::string text = version1();
  for (std::size_t length = 40; length + 1 < text.size(); length += 37)
    names(refusal_of(text.substr(0, length)), "cut short");
}

TEST_CASE("names of any bytes are kept as valid text") {
  Trace trace = trace_of({pageable_uploads()});
  trace.sites[0].function = "\"größe\"\n\x1b\xff";
  CHECK(parse_recording(recording_text(trace)).sites[0].function == "\"größe\"\n\x1b\xef\xbf\xbd");
}

}  // namespace
}  // namespace copyplan::trace
