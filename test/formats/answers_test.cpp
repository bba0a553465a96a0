#include <cmath>
#include <random>

#include <nlohmann/json.hpp>

#include "formats/members.hpp"
#include "formats/plan_json.hpp"
#include "formats/request_fields.hpp"
#include "made_up/checks.hpp"
#include "planner/verify/verification.hpp"

namespace copyplan {

TEST_CASE("a request is read from numbers or from text") {
  const DeviceRequest question =
      question_from_json(parse_json(R"({"bytes": "1x17x80x64", "dtype": "float32", "direction": "download",
      "device": "cuda:1", "memory": "any", "reuse": 1e3, "rows": 80, "pitch": "8KiB", "pieces": null, "gpu_passes": 0.1,
      "compute": "5ms", "threads": 2, "pin_budget": 0, "exclude": "pageable/staged", "goal": "cpu"})"));
  const PlanRequest expected{.bytes = 348'160,
                             .direction = Direction::d2h,
                             .memory = Memory::any,
                             .reuse = 1000,
                             .rows = 80,
                             .pitch = 8192,
                             .gpu_passes = 0.1,
                             .compute = Seconds{0.005},
                             .threads = 2,
                             .pin_budget = 0,
                             .exclude = {pageable_staged},
                             .goal = Goal::cpu};
  CHECK(question.device == "cuda:1");
  CHECK(question.request == expected);
  CHECK(question_from_json(request_to_json(expected)).request == expected);
  CHECK(question_from_json(Json::object(), SizeIs::optional).request == PlanRequest{});
  for (const PlanRequest& request : random_requests(*made_up_device(), 1, 100)) {
    REQUIRE(question_from_json(request_to_json(request)).request == request);
  }
}

TEST_CASE("a wrong request names its key") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"[]", "expected an object"},
      {"{}", "\"bytes\" is missing"},
      {R"({"bytes": 1, "resue": 2})", R"(unknown key "resue"; did you mean "reuse"?)"},
      {R"({"bytes": -1})", "bytes: expected a whole number"},
      {R"({"bytes": 1.5})", "bytes: expected a whole number"},
      {R"({"bytes": true})", "not true"},
      {R"({"bytes": 18446744073709551615})", "bytes: expected a whole number"},
      {R"({"bytes": "15 QB"})", "bytes: bad size"},
      {R"({"bytes": 1, "reuse": "4"})", "reuse: expected a whole number"},
      {R"({"bytes": 1, "compute": "5"})", "compute: bad time"},
      {R"({"bytes": 1, "exclude": ["pinned/copy", 3]})", "exclude[1]: expected a string"},
      {R"({"bytes": 10, "rows": 3})", "does not divide"}};
  for (const auto& bad : cases) {
    const std::string message = refusal_of([&] { question_from_json(parse_json(bad.first)); });
    CHECK_MESSAGE(says(message, bad.second), bad.first, " gave: ", message);
  }
}

TEST_CASE("any request is refused or answered soundly") {
  constexpr auto keys =
      spelled("bytes", "dtype", "direction", "memory", "reuse", "rows", "pitch", "device_pitch", "pieces",
              "gpu_passes", "cpu_passes", "compute", "threads", "pin_budget", "exclude", "goal");
  const Json values = parse_json(
      R"([0, 1, 1, 2, 4, 4096, 1048576, 9007199254740992, -1, 0.5, 1e-300, 1e300, null, true, [], {},
      "duplex", "any", "fresh", "file", "cpu", "fp4", "2**40", "5ms", "pageable/copy"])");
  const Served served = made_up_device();
  std::mt19937_64 random{1};
  int answered = 0;
  for (int i = 0; i < 6000; ++i) {
    Json json{{"bytes", Bytes{1} << (random() % 54)}};
    for (auto count = 1 + random() % 3; count > 0; --count)
      json[std::string{keys[random() % keys.size()]}] = values[random() % values.size()];
    CAPTURE(json.dump());
    try {
      const Json best = plan_to_json(plan_for(served, question_from_json(json).request)).at("best");
      REQUIRE(best.at("seconds").get<double>() > 0);
      REQUIRE(best.at("low_seconds").get<double>() <= best.at("high_seconds").get<double>());
      ++answered;
    } catch (const Exception& error) {
      REQUIRE(error.failure() == Failure::bad_input);
    }
  }
  CHECK(answered > 300);
}

TEST_CASE("a measurement keeps six digits") {
  const auto text_of = [](double number) { return dump_json(json_of(number)); };
  CHECK(text_of(0.00052) == "0.00052");
  CHECK(text_of(0.9999999) == "1");
  CHECK(text_of(-120) == "-120");
  CHECK(text_of(std::nan("")) == "null");
  std::mt19937_64 random{1};
  for (int i = 0; i < 5000; ++i) {
    const double number = std::pow(10, static_cast<double>(random() % 4'000'000) / 1e5 - 20);
    REQUIRE(parse_json(text_of(number)).get<double>() == about(Seconds{number}, 5.1e-6));
  }
}

TEST_CASE("a plan has its promised keys") {
  const TransferPlan plan = plan_for(made_up_device(), {.bytes = 15'000'000});
  const Json json = parse_json(dump_json(plan_to_json(plan)));
  CHECK(json.at("schema") == 1);
  CHECK(json.at("basis") == "measured");
  CHECK(json.at("request") ==
        parse_json(R"({"bytes": 15000000, "direction": "h2d", "memory": "pageable", "reuse": 1})"));
  for (const char* key : {"id", "api", "kind", "name"}) CHECK(json.at("device").at(key).is_string());
  const Json& best = json.at("best");
  CHECK((best.at("strategy") == "pageable/staged" && best.at("allocation") == "pageable" &&
         best.at("transfer") == "staged"));
  CHECK((best.at("threads") == 8 && best.at("chunk_bytes") == 524'288));
  CHECK(best.at("seconds").get<double>() == about(plan.best.timing.seconds, 1e-5));
  for (const char* key :
       {"seconds", "low_seconds", "high_seconds", "setup_seconds", "warmup_seconds", "cpu_seconds"}) {
    CHECK((best.at(key).is_number() && json.at("alternatives").at(0).at(key).is_number()));
  }
  CHECK(json.at("alternatives").at(0).at("strategy") == "registered/copy");
  CHECK(json.at("break_even").at("reuse") > 1);
  CHECK(json.at("notes") == Json::array());
}

TEST_CASE("ranges and diagnoses have their promised keys") {
  const std::vector<Range> ranges{{1, 1050, pageable_copy}, {1051, std::nullopt, pageable_staged}};
  CHECK(ranges_to_json(ranges).at("ranges").at(1) ==
        parse_json(R"({"from_bytes": 1051, "to_bytes": null, "strategy": "pageable/staged"})"));
  const Json pieces = ranges_to_json(ranges, {.pieces = 100}).at("ranges");
  CHECK((pieces.at(0).at("to_piece_bytes") == 10 && pieces.at(1).at("from_piece_bytes") == 11));

  const Json diagnosis = diagnosis_to_json(diagnose(made_up_device(), {.bytes = 8'000'000}, Seconds{4}));
  CHECK(diagnosis.at("verdict") == "not_the_copy");
  CHECK(diagnosis.at("expected_seconds") == 0.001007);
  CHECK(diagnosis.at("causes").at(0).at("id") == "queued_work");
}

TEST_CASE("a verification crosses a pipe whole") {
  const auto timing = [](double seconds) {
    return Timing{Seconds{seconds}, Seconds{seconds / 2}, Seconds{seconds * 2}, Seconds{seconds * 4}};
  };
  const Verification sent{
      .device = made_up_device()->profile.device,
      .seed = ~std::uint64_t{0},
      .cases = {{{.bytes = 1000, .memory = Memory::any},
                 {{{pageable_staged, 4, MiB, Routine::streaming}, timing(1), timing(1.25)},
                  {{.strategy = pinned_copy, .allocator = Allocator::huge_pages, .wait = Wait::block},
                   timing(2),
                   timing(1)}}}},
      .failures = {"registered/copy: refused"}};
  const Verification received = verification_from_json(verification_to_json(sent));
  CHECK((received.device == sent.device && received.seed == sent.seed && received.failures == sent.failures));
  CHECK(received.cases.at(0).request == sent.cases[0].request);
  for (const std::size_t index : {0, 1}) {
    const Trial& before = sent.cases[0].trials[index];
    const Trial& after = received.cases.at(0).trials.at(index);
    CHECK((after.choice == before.choice && after.predicted == before.predicted &&
           after.measured == before.measured));
  }
  const Json json = summary_to_json(received, summarise(received));
  CHECK((json.at("regret").at("mean") == 0.25 && json.at("regret").at("p95") == 0.25));
  CHECK((json.at("error").at("median") == 0.2 && json.at("contiguous").at("error").at("p95") == 0.2));
  CHECK(json.at("cases").at(0).at("best") == "pinned/copy");
}

}  // namespace copyplan
