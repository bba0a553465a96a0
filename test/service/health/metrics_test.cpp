#include "service/health/monitoring.hpp"

#include "patients.hpp"

namespace copyplan::patients {
namespace {

struct Scraper {
  DeviceRecord record;
  MetricsWriter writer{""};
  int reads = 0;

  std::string scrape(Timestamp now = Timestamp{1060s}) {
    const Status status{
        .started_at = Timestamp{1s}, .devices = {record.status}, .counters = {.plans = 12'345'678'901}};
    return writer.render(
        status, [&](const DeviceStatus&) { return ++reads, record; }, now);
  }
};

}  // namespace

TEST_CASE("metrics give the profile's own figures") {
  Profile profile = sound_profile();
  profile.readings = readings_at(6.25, 2);
  Series series{{.strategy = pageable_copy}};
  series.curve.insert({1, {8us, 8us, 8us}});
  series.curve.insert({1'000'000'000, {125ms, 125ms, 125ms}});
  Series from_large_sizes{{.strategy = pageable_copy, .threads = 2}};
  from_large_sizes.curve.insert({1'000'000, {125us, 125us, 125us}});
  from_large_sizes.curve.insert({8'000'000, {1100us, 1100us, 1100us}});
  profile.series = {series, from_large_sizes};
  Scraper scraper{record_of(profile)};
  scraper.record.history.push_back(record_of(sound_profile()).history[0]);

  const std::string text = scraper.scrape();
  const auto value = [&](const std::string& name, const std::string& labels = {}) {
    const std::string start = "\ncopyplan_" + name + R"({device="cuda:0",id="cuda-0")" + labels + "} ";
    const auto found = text.find(start);
    return found == std::string::npos ? -1 : std::stod(text.substr(found + start.size()));
  };
  CHECK(value("bandwidth_bytes_per_second", R"(,direction="h2d",strategy="pinned/copy")") == 6.25e9);
  CHECK(value("best_bandwidth_bytes_per_second", R"(,direction="d2h",strategy="pinned/copy")") == 50e9);
  CHECK(value("strategy_peak_bytes_per_second", R"(,direction="h2d",strategy="pageable/copy")") == 8e9);
  CHECK(value("strategy_latency_seconds", R"(,direction="h2d",strategy="pageable/copy")") / 8e-6 ==
        doctest::Approx(1).epsilon(0.001));
  CHECK(value("crossover_bytes", R"(,direction="h2d",strategy="pageable/copy")") == 1);
  CHECK(value("link_generation", R"(,at="load")") == 2);
  CHECK(value("check_grade", R"(,check="link")") == 3);
  CHECK(value("check_grade", R"(,check="overlap")") == 0);
  CHECK(value("profile_age_seconds") == 60);
  CHECK(holds(text, "# TYPE copyplan_plans_total counter\ncopyplan_plans_total 12345678901\n"));
}

TEST_CASE("a scrape reads a profile only when it has changed") {
  Scraper scraper{record_of(sound_profile())};
  CHECK(scraper.scrape() != scraper.scrape(Timestamp{2000s}));
  CHECK(scraper.reads == 1);
  scraper.record.status.profile->generation = 2;
  scraper.scrape();
  CHECK(scraper.reads == 2);
  scraper.record.status.device.ordinal = 3;
  CHECK(!holds(scraper.scrape(), "cuda:0"));
  scraper.record.status.profile.reset();
  CHECK(!holds(scraper.scrape(), "bandwidth"));
}

TEST_CASE("another machine's rate is not passed off as this device's") {
  CHECK(!holds(Scraper{record_of(sound_profile(), Basis::imported)}.scrape(), "copyplan_bandwidth"));
}

TEST_CASE("a name stays inside its label") {
  Profile profile = sound_profile();
  profile.device.name = "a\"} 1\ninjected \\ \xff";
  const std::string text = Scraper{record_of(profile)}.scrape();
  CHECK(holds(text, R"(model="a\"} 1\\)"));
  CHECK(!holds(text, "\ninjected"));
  CHECK(!holds(text, "\xff"));
}

}  // namespace copyplan::patients
