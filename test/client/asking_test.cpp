#include <doctest/doctest.h>
#include <sys/stat.h>

#include <atomic>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <optional>

#include "clients.hpp"

namespace client_test {
namespace {

using copyplan::Plan;
using copyplan::Question;
using copyplan::Request;

constexpr std::uint64_t megabyte = 1'000'000;

bool last_error_has(const char* words) {
  return std::string{copyplan_last_error()}.find(words) != std::string::npos;
}

copyplan_status status_of(const copyplan_request& request, const copyplan::Client& client) {
  copyplan_plan* plan = nullptr;
  const copyplan_status status = copyplan_plan_create(client.get(), &request, &plan);
  CHECK((plan != nullptr) == (status == COPYPLAN_OK));
  copyplan_plan_free(plan);
  return status;
}

std::string json_plan(const char* request, const copyplan::Client& client) {
  copyplan_plan* plan = nullptr;
  if (copyplan_plan_create_from_json(client.get(), request, &plan) != COPYPLAN_OK)
    return copyplan_last_error();
  std::string json = copyplan_plan_json(plan);
  copyplan_plan_free(plan);
  return json;
}

struct Served {
  Served() { file.favour(""); }
  ProfileFile file;
  copyplan::Client client = client_for(file);
};

TEST_CASE_FIXTURE(Served, "a plan ranks its candidates and says what it rests on") {
  const Plan plan{Request{"15MB"}, client};
  const auto summary = plan.summary();
  CHECK(summary.basis == COPYPLAN_BASIS_MEASURED);
  CHECK(summary.from_bytes <= 15 * megabyte);
  CHECK(summary.to_bytes >= 15 * megabyte);
  CHECK(plan.notes().size() == summary.notes);

  const auto best = plan.best();
  CHECK(best.name() == "pageable/staged");
  CHECK(best.transfer == COPYPLAN_TRANSFER_STAGED);
  CHECK(best.threads > 1);
  CHECK(best.low_seconds <= best.seconds);
  CHECK(best.seconds <= best.high_seconds);
  REQUIRE(!plan.alternatives().empty());
  for (const auto& other : plan.alternatives()) CHECK(other.seconds > best.seconds);

  copyplan::Candidate beyond;
  CHECK(copyplan_plan_candidate(plan.get(), summary.candidates, &beyond) == COPYPLAN_BAD_INPUT);
}

TEST_CASE_FIXTURE(Served, "every member of a request means what its JSON key does") {
  Request rows{8 * megabyte, COPYPLAN_D2H};
  rows.rows = 1000;
  rows.pitch = 16000;
  rows.device_pitch = 9000;
  rows.threads = 2;
  rows.pin_budget = 500 * megabyte;
  rows.reuse = 7;
  rows.device = "cuda:0";
  CHECK(Plan{rows, client}.json() ==
        json_plan(R"({"bytes": "8MB", "direction": "d2h", "rows": 1000, "pitch": 16000,
      "device_pitch": 9000, "threads": 2, "pin_budget": "500MB", "reuse": 7, "device": "cuda:0"})",
                  client));

  Request passes{megabyte, COPYPLAN_ROUNDTRIP};
  passes.memory = COPYPLAN_MEMORY_ANY;
  passes.gpu_passes = 2;
  passes.cpu_passes = 3;
  passes.compute_seconds = 0.005;
  passes.goal = COPYPLAN_GOAL_CPU;
  passes.exclude = "pageable/staged, pinned/copy";
  CHECK(Plan{passes, client}.json() ==
        json_plan(R"({"bytes": 1000000, "direction": "roundtrip", "memory": "any",
      "gpu_passes": 2, "cpu_passes": 3, "compute": 0.005, "goal": "cpu",
      "exclude": ["pageable/staged", "pinned/copy"]})",
                  client));

  Request pieces{256'000};
  pieces.pieces = 1000;
  pieces.pin_budget = COPYPLAN_PIN_NOTHING;
  CHECK(Plan{pieces, client}.json() ==
        json_plan(R"({"bytes": 256000, "pieces": 1000, "pin_budget": 0})", client));
  CHECK(Plan{pieces, client}.best().pinned_bytes == 0);
}

TEST_CASE_FIXTURE(Served, "a wrong request is refused by name") {
  const auto refused = [&](const char* words, auto change) {
    Request request{megabyte};
    change(request);
    const copyplan_status status = status_of(request, client);
    INFO(std::string{copyplan_last_error()});
    CHECK(status == COPYPLAN_BAD_INPUT);
    CHECK(last_error_has(words));
  };
  refused("struct_size", [](Request& r) { r.struct_size = 0; });
  refused("struct_size", [](Request& r) { r.struct_size = SIZE_MAX; });
  refused("direction", [](Request& r) { r.direction = COPYPLAN_DUPLEX + 1; });
  refused("memory", [](Request& r) { r.memory = -1; });
  refused("threads", [](Request& r) { r.threads = -1; });
  refused("passes", [](Request& r) { r.gpu_passes = NAN; });
  refused("pageable/warp", [](Request& r) { r.exclude = "pageable/warp"; });
  refused("pieces", [](Request& r) { r.rows = r.pieces = 10; });

  Request elsewhere{megabyte};
  elsewhere.device = "cuda:7";
  CHECK(status_of(elsewhere, client) == COPYPLAN_NO_SUCH_DEVICE);
  CHECK(status_of(Request{}, client) == COPYPLAN_BAD_INPUT);
  CHECK(copyplan_plan_create(client.get(), &elsewhere, nullptr) == COPYPLAN_BAD_INPUT);
  CHECK_THROWS_AS(Question({}, client), copyplan::Error);
  CHECK_THROWS_AS(Question(Request{}, client).ask(0), copyplan::Error);
}

TEST_CASE_FIXTURE(Served, "a struct from a later version is served unless it uses a later member") {
  struct Later {
    copyplan_request known;
    std::uint64_t unknown;
  } later{Request{megabyte}, 0};
  later.known.struct_size = sizeof later;
  CHECK(status_of(later.known, client) == COPYPLAN_OK);
  later.unknown = 1;
  CHECK(status_of(later.known, client) == COPYPLAN_BAD_INPUT);
}

TEST_CASE("each thread has its own last error") {
  std::uint64_t bytes = 0;
  CHECK(copyplan_parse_size("first", nullptr, &bytes) == COPYPLAN_BAD_INPUT);
  std::thread{[&] { copyplan_parse_size("second", nullptr, &bytes); }}.join();
  CHECK(last_error_has("first"));
  CHECK(copyplan::parse_size("1x17x80x64", "float32") == 348'160);
}

TEST_CASE("a source that is wrong or missing is named") {
  const ProfileFile file;
  copyplan::ClientOptions options;
  options.socket = options.database = file.path().c_str();
  CHECK_THROWS_WITH(copyplan::Client{options}, doctest::Contains("at most one"));
  options.socket = nullptr;
  CHECK(status_of(Request{1}, copyplan::Client{options}) == COPYPLAN_NOT_READY);
  std::swap(options.socket, options.database);
  CHECK(status_of(Request{1}, copyplan::Client{options}) == COPYPLAN_UNREACHABLE);
  options.timeout_seconds = NAN;
  CHECK_THROWS_WITH(copyplan::Client{options}, doctest::Contains("timeout_seconds"));

  CHECK(status_of(Request{1}, client_for(file)) == COPYPLAN_BAD_INPUT);
  CHECK(last_error_has(file.path().c_str()));
  REQUIRE(mkfifo(file.path().c_str(), 0600) == 0);
  CHECK(status_of(Request{1}, client_for(file)) == COPYPLAN_BAD_INPUT);
}

TEST_CASE_FIXTURE(Served, "a prepared question agrees with the full plan, and outlives its client") {
  Request request;
  request.reuse = 3;
  const Question question{request, client_for(file)};
  for (request.bytes = 1; request.bytes < 100'000 * megabyte; request.bytes += request.bytes / 2 + 1) {
    const auto best = Plan{request, client}.best();
    const auto answer = question.ask(request.bytes);
    CHECK(answer.name() == best.name());
    CHECK(answer.threads == best.threads);
    CHECK(answer.chunk_bytes == best.chunk_bytes);
    CHECK(answer.extrapolated == best.extrapolated);
    CHECK(answer.seconds / best.seconds == doctest::Approx(1));
  }
}

TEST_CASE_FIXTURE(Served, "a profile that goes bad leaves the last good one in force") {
  const Question question{Request{}, client};
  std::ofstream{file.path()} << "{";
  CHECK_THROWS_AS(client.refresh(), copyplan::Error);
  CHECK(question.ask(15 * megabyte).name() == "pageable/staged");
  CHECK(Plan{Request{15 * megabyte}, client}.best().name() == "pageable/staged");
}

TEST_CASE("threads keep asking while new profiles are swapped in") {
  const ProfileFile file;
  file.favour("pageable/copy");
  const auto client = client_for(file, 0.005);
  const Question question{Request{}, client};
  std::atomic<int> strange{0};
  std::vector<std::jthread> askers;
  askers.reserve(3);
  for (int i = 0; i < 3; ++i) {
    askers.emplace_back([&, i](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const std::string_view name = i == 0   ? Plan{Request{megabyte}, client}.best().name()
                                      : i == 1 ? Question{Request{}, client}.ask(megabyte).name()
                                               : question.ask(megabyte).name();
        strange += name != "pageable/copy" && name != "registered/copy";
        std::this_thread::sleep_for(std::chrono::microseconds{200});
      }
    });
  }
  for (const char* strategy : {"registered/copy", "pageable/copy", "registered/copy"}) {
    file.favour(strategy);
    CHECK(eventually([&] { return question.ask(megabyte).name() == strategy; }));
  }
  CHECK(strange == 0);
}

TEST_CASE("a forked child follows new profiles by itself, and so does its parent" *
          doctest::skip(!can_fork)) {
  const ProfileFile file;
  file.favour("pageable/copy");
  std::optional client{client_for(file, 0.05)};
  std::optional<Question> question{std::in_place, Request{}, *client};
  const auto follows = [&] {
    return eventually([&] { return question->ask(megabyte).name() == "registered/copy"; });
  };
  const auto frees = [&] {
    question.reset();
    client.reset();
    return true;
  };

  CHECK(holds_in_child(frees));
  CHECK(holds_in_child([&] {
    file.favour("registered/copy");
    return follows() && frees();
  }));
  CHECK(follows());
}

}  // namespace
}  // namespace client_test
