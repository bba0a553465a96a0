#include "service/embedded.hpp"

#include <thread>

#include <doctest/doctest.h>

#include "../../support/ending.hpp"
#include "../../support/scratch.hpp"
#include "probes/prober.hpp"
#include "store/archive.hpp"

namespace copyplan {
namespace {

struct ScriptedHost {
  Scratch folder;

  ScriptedHost() {
    setenv("COPYPLAN_WORKER", MADE_UP_WORKER, 1);
    setenv("COPYPLAN_TEST_HOST", (folder / "host").c_str(), 1);
    has(R"({"serial": 1}, {"serial": 2})");
  }

  // In one step, since a worker may be reading.
  void has(const std::string& devices) const {
    folder.write("draft", R"({"devices": [)" + devices + "]}");
    std::filesystem::rename(folder / "draft", folder / "host");
  }
  void announce_change() const { setenv("CUDA_VISIBLE_DEVICES", folder.read("host").c_str(), 1); }

  std::unique_ptr<Service> open() const { return open_embedded_service({folder / "state/db"}); }

  int jobs(const std::string& name) const {
    const std::string journal = folder.read("host.jobs");
    int count = 0;
    for (auto at = journal.find(name); at != std::string::npos; at = journal.find(name, at + 1)) ++count;
    return count;
  }
};

TEST_CASE_FIXTURE(ScriptedHost,
                  "only the device that is asked about is probed, and a repeat starts no worker") {
  CHECK(open()->status().devices.at(1).state == DeviceState::unprobed);
  const Snapshot first = open()->profile("cuda:1");
  CHECK(first.served->profile.effort == Effort::quick);
  CHECK(jobs("probe") == 1);
  const int workers = jobs("\n");
  CHECK(*open()->profile("cuda:1").served == *first.served);
  CHECK(open()->profile("cuda:1", first.generation).served == nullptr);
  CHECK(jobs("\n") == workers);
  CHECK(open()->wait({}).devices.at(0).state == DeviceState::ready);
}

TEST_CASE_FIXTURE(ScriptedHost, "commands that start together share one probe") {
  std::filesystem::create_directory(folder / "state");
  SUBCASE("of a new database") {}
  SUBCASE("of a corrupt one") {
    open()->status();
    folder.write("state/db", "garbage");
  }
  std::array<std::uint64_t, 4> generations{};
  {
    std::vector<std::jthread> commands;
    commands.reserve(generations.size());
    for (auto& generation : generations) {
      commands.emplace_back([this, &generation] { generation = open()->profile("").generation; });
    }
  }
  CHECK(jobs("probe") == 1);
  for (const auto generation : generations) CHECK(generation == open()->profile("").generation);
}

TEST_CASE_FIXTURE(ScriptedHost,
                  "a stale profile is served while the GPU is busy, and replaced once it is free") {
  open()->profile("");
  has(R"({"serial": 1, "driver": "newer", "busy": true}, {"serial": 2, "busy": true})");
  announce_change();
  CHECK(open()->profile("").served->basis == Basis::stale);
  CHECK_FAILS(open()->profile("cuda:1"), Failure::not_ready, "--force");
  CHECK(open()->probe({.device = "cuda:1", .force = true}, {}).at(0).error.empty());
  has(R"({"serial": 1, "driver": "newer"})");
  CHECK(open()->profile("").served->basis == Basis::measured);
  CHECK(open()->history("").size() == 2);
}

TEST_CASE_FIXTURE(ScriptedHost, "a failure or a timeout is not_ready, with the reason") {
  has(R"({"serial": 1, "fault": "error"}, {"serial": 2, "fault": "hang"})");
  CHECK_FAILS(open()->profile(""), Failure::not_ready, "the driver said no");
  CHECK_FAILS(open()->wait(Seconds{0.2}), Failure::not_ready, "timed out");
}

TEST_CASE_FIXTURE(ScriptedHost, "a GPU in exclusive-process mode is probed only on an order") {
  has(R"({"serial": 1, "exclusive": true})");
  CHECK_FAILS(open()->profile(""), Failure::not_ready, "exclusive-process mode");
  CHECK(jobs("probe") == 0);
  CHECK(open()->probe({}, {}).at(0).error.empty());
}

TEST_CASE_FIXTURE(ScriptedHost, "a command's probe makes way for a job") {
  has(R"({"serial": 1, "hold": true})");
  const auto start_a_job = [&](const ProbeProgress& /*progress*/) {
    has(R"({"serial": 1, "hold": true, "busy": true})");
  };
  CHECK(open()->probe({}, start_a_job).at(0).error.starts_with("a job has started on cuda:0"));
}

TEST_CASE_FIXTURE(ScriptedHost, "a driver that could not start is tried again by the next command") {
  folder.write("host", R"({"devices": [{"serial": 1, "like": "cpu"}], "incomplete": true})");
  CHECK(open()->devices().size() == 1);
  has(R"({"serial": 1, "like": "cpu"}, {"serial": 2})");
  CHECK(open()->devices().size() == 2);
}

TEST_CASE_FIXTURE(ScriptedHost, "a running daemon's database is only read") {
  const Profile profile = open()->profile("").served->profile;
  const Archive daemons{folder / "state/db", Archive::Role::daemon};
  const std::string before = folder.read("state/db");
  announce_change();
  CHECK(open()->profile("").served->profile == profile);
  CHECK_FAILS(open()->profile("cuda:1"), Failure::not_ready, "daemon");
  CHECK_FAILS(open()->probe({}, {}), Failure::failed, "--socket");
  CHECK_FAILS(open()->import_profiles({&profile, 1}, {}), Failure::failed, "--socket");
  CHECK(folder.read("state/db") == before);
}

TEST_CASE_FIXTURE(ScriptedHost,
                  "without a place for the database, answers come and a probe says it was lost") {
  folder.write("state", "a file where a folder should be");
  CHECK(open()->profile("").served != nullptr);
  CHECK(open()->probe({}, {}).at(0).error.find("could not be stored") != std::string::npos);
}

TEST_CASE_FIXTURE(ScriptedHost, "an import finds each profile's device, and is all or nothing") {
  const std::vector profiles{open()->profile("cuda:1").served->profile,
                             open()->profile("cuda:0").served->profile};
  has(R"({"serial": 2}, {"serial": 3})");
  announce_change();
  CHECK_FAILS(open()->import_profiles(profiles, {}), Failure::bad_input, "different hardware");
  CHECK(open()->history("cuda:0").size() == 1);
  CHECK(open()->import_profiles(profiles, {.device = "cuda:0"}).size() == 1);
  CHECK(open()->import_profiles(profiles, {.force = true}).size() == 2);
  CHECK(open()->profile("cuda:0").served->basis == Basis::measured);
  CHECK(open()->profile("cuda:1").served->basis == Basis::imported);
}

TEST_CASE_FIXTURE(ScriptedHost, "verification may take any time while it makes progress") {
  const auto served = open()->profile("").served;
  Prober prober;
  prober.set_deadline(Seconds{1});
  has(R"({"serial": 1, "seconds_per_case": 0.02, "fault": "hang"})");
  int cases = 0;
  CHECK_FAILS(prober.verify(*served, {.cases = 60}, [&](const Progress& /*progress*/) { ++cases; }),
              Failure::failed, "hung");
  CHECK(cases == 60);
  has(R"({"serial": 1})");
  CHECK(Prober{}.verify(*served, {.seed = ~0ULL, .cases = 1}, {}).seed == ~0ULL);
}

TEST_CASE("a worker that is missing or is some other program is named") {
  CHECK_FAILS(Prober{"/nonexistent/worker"}.discover(), Failure::failed, "/nonexistent/worker: No such file");
  CHECK_FAILS(Prober{"/bin/false"}.discover(), Failure::failed, "status 1");
}

}  // namespace
}  // namespace copyplan
