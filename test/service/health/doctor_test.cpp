#include <algorithm>

#include "patients.hpp"

namespace copyplan::patients {
namespace {

struct Visit {
  std::vector<Finding> findings;
  std::size_t measurements = 0;

  const Finding& operator[](Check check) const {
    return *std::find_if(findings.begin(), findings.end(),
                         [&](const Finding& each) { return each.check == check; });
  }
  bool fails_node() const { return has_confirmed_failure(findings); }
};

Visit visit(const std::vector<SpotCheck>& script, const Profile& profile = sound_profile(),
            const HostFacts& host = {}) {
  Visit result;
  const std::vector records{record_of(profile)};
  result.findings = examine(
      {records, [&] { return host; }, [&](const DeviceRecord&) { return script.at(result.measurements++); }});
  return result;
}

SpotCheck at_gen5() { return measured(readings_at(50)); }
SpotCheck at_gen2() { return measured(readings_at(6, 2)); }
SpotCheck in_use() { return {.reason = "it is in use"}; }

}  // namespace

TEST_CASE("a sound device is measured once") {
  const Visit sound = visit({at_gen5()});
  CHECK(sound.measurements == 1);
  CHECK(sound[Check::device].grade == Grade::pass);
  CHECK(!sound.fails_node());
}

TEST_CASE("a link that degraded after the probe is caught, and confirmed") {
  const Visit degraded = visit({at_gen2(), at_gen2()});
  CHECK(degraded.measurements == 2);
  CHECK(degraded[Check::link].confirmed);
  CHECK(degraded[Check::bandwidth_history].confirmed);
  CHECK(degraded.fails_node());
  CHECK(tally(degraded.findings).starts_with("2 confirmed failures, 1 warning, "));
}

TEST_CASE("a failure that does not repeat is a warning") {
  const Visit fluke = visit({at_gen2(), at_gen5()});
  CHECK(fluke[Check::link].grade == Grade::warn);
  CHECK(!fluke.fails_node());
}

TEST_CASE("a job that starts before the second measurement leaves the failure unconfirmed") {
  const Visit interrupted = visit({at_gen2(), in_use()});
  CHECK(interrupted[Check::link].grade == Grade::fail);
  CHECK(holds(interrupted[Check::link].evidence.back(), "it is in use"));
  CHECK(!interrupted.fails_node());
}

TEST_CASE("a bad link in the profile alone never fails the node") {
  Profile profile = sound_profile();
  profile.readings = at_gen2().readings;
  const Visit busy = visit({in_use()}, profile);
  CHECK(busy[Check::link].grade == Grade::fail);
  CHECK(busy[Check::device].grade == Grade::unknown);
  CHECK(!busy.fails_node());

  const Visit mended = visit({at_gen5()}, profile);
  CHECK(mended[Check::link].grade == Grade::pass);
  CHECK(mended[Check::profile].grade == Grade::warn);
}

TEST_CASE("a device that cannot copy fails, unless it recovers") {
  const SpotCheck crash{SpotCheck::Result::failed, "the worker crashed"};
  CHECK(visit({crash, crash})[Check::device].confirmed);
  CHECK(!visit({crash, at_gen5()}).fails_node());
}

TEST_CASE("a device that is hidden from this process is unknown, and one that left the bus fails") {
  const SpotCheck absent{SpotCheck::Result::absent, "not listed"};
  const FakeHost host;
  CHECK(visit({absent}, sound_profile(), host.read())[Check::device].grade == Grade::unknown);
  host.plug(sound_profile(1).device, "2.5");
  CHECK(visit({absent, absent}, sound_profile(), host.read())[Check::device].confirmed);
  host.plug(sound_profile().device, "2.5");
  CHECK(visit({absent}, sound_profile(), host.read())[Check::device].grade == Grade::unknown);
}

TEST_CASE("only the chosen device is touched, and the others still serve as siblings") {
  const std::vector records{record_of(sound_profile(0)), record_of(sound_profile(1))};
  const auto measure = [](const DeviceRecord& record) {
    CHECK(record.status.device.id == "cuda-1");
    return at_gen2();
  };
  const Visit one{examine({records, [] { return HostFacts{}; }, measure, "cuda-1"})};
  CHECK(one[Check::bandwidth_siblings].confirmed);
  for (const Finding& finding : one.findings) CHECK(finding.device_id != "cuda-0");
}

}  // namespace copyplan::patients
