#include <random>

#include "base/text.hpp"
#include "formats/model_members.hpp"
#include "made_up/checks.hpp"

namespace copyplan {
namespace {

// Few series, so that thousands of readings take little time.
Profile small_profile() {
  Profile profile = made_up::profile_of({.api = Api::opencl});
  std::erase_if(profile.series, [](const Series& series) {
    const SeriesKey& key = series.key;
    return key.layout != Layout::contiguous || key.memory != Memory::pageable || key.passes > 0 ||
           key.direction == Direction::d2h || key.threads > 1 || key.wait == Wait::block;
  });
  return profile;
}

Json small_export() {
  const Profile profile = small_profile();
  return parse_json(write_export({&profile, 1}));
}

std::vector<Profile> export_from_json(const Json& file) { return read_export(dump_json(file)); }

std::string complaint_about(const std::string& pointer, const Json& value) {
  Json file = small_export();
  file[Json::json_pointer{pointer}] = value;
  return refusal_of([&] { export_from_json(file); });
}

}  // namespace

TEST_CASE("JSON is bounded, and its errors name the place") {
  const auto complaint = [](std::string_view text, JsonLimits limits = {}) {
    return refusal_of([&] { parse_json(text, limits); });
  };
  CHECK(parse_json("\xef\xbb\xbf{\"a\": 1}  \r\n").at("a") == 1);
  CHECK(says(complaint("{\n\"a\": 1,\n\"b\": }"), "line 3, column 6"));
  CHECK(says(complaint(R"({"a": [{"b": 1, "b": 2}]})"), "a[0]: the key \"b\" appears twice"));
  CHECK(says(complaint("{\"a\": \"\xff\"}"), "UTF-8"));
  CHECK(says(complaint(std::string(100'000, '[')), "nested more than 16"));
  CHECK(says(complaint("[1, 2]", {.max_size = 4}), "limit of 4 B"));
  CHECK(says(complaint(std::string_view{"{}\0{}", 5}), "NUL"));
  CHECK(says(complaint("\xff\xfe{"), "UTF-16"));
  CHECK(says(complaint("1e999"), "overflow"));
  CHECK(says(complaint("{} x"), "line 1, column 4"));
  CHECK(says(complaint(""), "end of input"));
  CHECK(complaint('"' + std::string(100'000, 'a')).size() < 200);
}

TEST_CASE("profiles keep five digits, and then survive any number of round trips") {
  std::vector<Profile> profiles{made_up::profile_of({.noise = 0.1}),
                                made_up::profile_of({.api = Api::opencl})};
  profiles[1].buffer_lives[0].later_launch = Seconds{-2.5e-6};
  const std::vector<Profile> read = read_export(write_export(profiles));
  REQUIRE(read.size() == 2);
  CHECK((read_export(write_export(read)) == read));
  CHECK(read[1].buffer_lives[0].later_launch.count() == -2.5e-6);
  CHECK(read[0].device == profiles[0].device);
  CHECK((read[0].unavailable == profiles[0].unavailable));
  REQUIRE(read[0].series.size() == profiles[0].series.size());
  for (const Series& series : profiles[0].series) {
    const Curve* curve = read[0].find(series.key);
    REQUIRE(curve != nullptr);
    for (const Point& point : series.curve.points()) {
      const Point& again = curve->nearest(point.bytes);
      REQUIRE(again.timing.seconds.count() == about(point.timing.seconds, 5.1e-5));
      REQUIRE((again.bytes == point.bytes && again.chunk_bytes == point.chunk_bytes &&
               again.routine == point.routine));
    }
  }
  const ServedProfile served{read[1], Basis::stale, "the driver changed", {4, GiB, {registered_copy}}};
  CHECK(served_from_json(served_to_json(served)) == served);
  CHECK(read_as<Readings>(json_of(served.profile.readings, profile_digits)) == served.profile.readings);
}

TEST_CASE("a driver's text stays text") {
  Device device = small_profile().device;
  device.name = std::string{"\"},\\\x1b[2J\n😀 µ"} + '\0';
  CHECK(read_as<Device>(device_to_json(device)).name == device.name);
  const std::string text = dump_json(device_to_json(device));
  CHECK(printable(text) == text);
  device.name = "bad \xff byte";
  CHECK(read_as<Device>(parse_json(dump_json(device_to_json(device)))).name == "bad \ufffd byte");
}

TEST_CASE("a wrong profile is refused at its path") {
  const std::string series = "/profiles/0/series/0";
  const Json first = small_export().at(Json::json_pointer{series});
  CHECK(says(complaint_about(series + "/points/2/1", -1),
             "profiles[0].series[0].points[2][1]: expected a number"));
  CHECK(says(complaint_about(series + "/points/2/1", nullptr), "not null"));
  CHECK(says(complaint_about(series + "/points/2/1", 99), "outside its own interval"));
  CHECK(says(complaint_about(series + "/points/2/0", 2), "sizes must rise"));
  CHECK(says(complaint_about(series + "/points/0/0", 0), "from 1"));
  CHECK(says(complaint_about(series + "/points/0", Json::array({1, 1})), "needs more"));
  CHECK(says(complaint_about(series + "/points", Json::array()), "at least one point"));
  CHECK(says(complaint_about(series + "/layout", "rows"), "piece_bytes"));
  CHECK(says(complaint_about("/profiles/0/series/1", first), "appears twice"));
  CHECK(says(complaint_about("/profiles/0/series", Json(10'000, 0)), "the limit is"));
  CHECK(says(complaint_about("/profiles/0/device/api", "cude"), "did you mean \"cuda\""));
  CHECK(says(complaint_about("/profiles/0/measured_at", "yesterday"), "measured_at"));
  CHECK(says(complaint_about("/profiles/0/readings", nullptr), "\"readings\" is missing"));
  CHECK(says(complaint_about("/profiles/1", small_export().at("profiles").at(0)), "has a profile already"));
  CHECK(says(complaint_about("/profiles/0/series", Json::array()), "no series"));
  CHECK(says(complaint_about("/schema", 2), "a newer copyplan"));
  CHECK(says(refusal_of([] { read_export("[]"); }), "not a file of `copyplan export`"));
  CHECK(says(refusal_of([] { load_export("no-such.json"); }), "no-such.json: No such file"));
  CHECK(says(refusal_of([] { load_export("."); }), "Is a directory"));
  CHECK(says(refusal_of([] { load_export("/dev/zero"); }), "larger than the limit"));
}

TEST_CASE("what a later version added is passed over") {
  Json file = small_export();
  const std::vector<Profile> plain = export_from_json(file);
  Json& profile = file["profiles"][0];
  profile["temperature"] = 40;
  profile["series"][0]["points"][0].insert(profile["series"][0]["points"][0].end(), {0, "memcpy", 7});
  for (const char* key : {"strategy", "term", "layout", "far_node"}) {
    Json later = profile["series"][0];
    later[key] = "remote/teleport";
    profile["series"].push_back(later);
  }
  profile["series"].push_back(parse_json(
      R"({"strategy": "pageable/staged", "threads": 64, "points": [[1, 1, 1, 1, 1, 9, 4096, "dsa"]]})"));
  profile["unavailable"].push_back({{"strategy", "remote/teleport"}, {"reason", "none"}, {"failed", false}});
  CHECK((export_from_json(file) == plain));
}

TEST_CASE("a damaged profile is refused, or else gives sound plans") {
  const Profile profile = small_profile();
  const std::string good = write_export({&profile, 1});
  constexpr auto damage =
      spelled("", "0", "9", "-", "e9", "e-30", "999999999", ",", "\"", "[", "null", "\xff");
  std::mt19937_64 random{1};
  int accepted = 0;
  for (int i = 0; i < 1500; ++i) {
    std::string text = good;
    text.replace(random() % text.size(), random() % 3, damage[random() % damage.size()]);
    try {
      const Served served = made_up::serve(read_export(text).at(0));
      const TransferPlan plan = plan_for(served, {.bytes = 1 + random() % (4 * GiB), .memory = Memory::any});
      REQUIRE((plan.best.timing.seconds.count() > 0 && std::isfinite(plan.best.timing.high.count())));
      ++accepted;
    } catch (const Exception& error) {
      REQUIRE(printable(error.what()) == error.what());
    }
  }
  CHECK((accepted > 50 && accepted < 1000));
}

}  // namespace copyplan
