#include "patients.hpp"

namespace copyplan::patients {

TEST_CASE("an AMD card is judged by its slot, and not by the link inside it") {
  const DeviceRecord record = record_of(sound_profile());
  const FakeHost host;
  host.plug_with_switch(record.status.device, "16.0");
  const PciFacts pci = host.read().pci_of(record.status.device);
  CHECK(pci.now == LinkSpeed{4, 16});
  CHECK(pci.port == LinkSpeed{4, 16});
  const Finding finding = check_link({&record, measured(readings_at(25, 4))}, host.read());
  CHECK(finding.grade == Grade::warn);
  CHECK(finding.summary.starts_with("Gen4 x16 under load is all that the slot offers"));
}

TEST_CASE("the link is judged under load") {
  const DeviceRecord record = record_of(sound_profile());
  const FakeHost host;
  host.plug(record.status.device, "2.5");
  const auto link = [&](const Readings& readings) {
    return check_link({&record, measured(readings)}, host.read());
  };

  SUBCASE("one that is at Gen1 only because it is idle passes") {
    const Finding finding = link(readings_at(50));
    CHECK(finding.grade == Grade::pass);
    CHECK(holds(finding.evidence.at(0), "idles at Gen1 x16"));
  }
  SUBCASE("one that stays at Gen2 fails") {
    const Finding finding = link(readings_at(6, 2));
    CHECK(finding.grade == Grade::fail);
    CHECK(finding.summary == "Gen2 x16 under load, where it should reach Gen5 x16");
    CHECK(holds(finding.fix, "0000:30:00.0"));
  }
  SUBCASE("lost lanes fail") {
    Readings readings = readings_at(25);
    readings.link.width = 8;
    CHECK(link(readings).grade == Grade::fail);
  }
  SUBCASE("a slower slot warns, and a link below even that fails") {
    host.plug(record.status.device, "2.5", "16.0");
    Readings readings = readings_at(25, 4);
    CHECK(link(readings).grade == Grade::warn);
    readings.link.max_generation = 4;
    CHECK(link(readings).grade == Grade::warn);
    CHECK(link(readings_at(12, 3)).grade == Grade::fail);
  }
  SUBCASE("a virtual port that claims less than the link does is no excuse") {
    host.plug(record.status.device, "2.5", "2.5");
    CHECK(link(readings_at(12, 3)).grade == Grade::fail);
  }
  SUBCASE("a reading that the measured rate disproves is unknown") {
    CHECK(link(readings_at(50, 1)).grade == Grade::unknown);
  }
  SUBCASE("without a load, a slow link is unknown and a full one passes") {
    CHECK(check_link({&record}, host.read()).grade == Grade::unknown);
    host.plug(record.status.device, "32.0");
    CHECK(check_link({&record}, host.read()).grade == Grade::pass);
  }
  SUBCASE("one that nothing reports is unknown") {
    Readings readings = readings_at(50);
    readings.link = {};
    host.plug(record.status.device, "Unknown");
    CHECK(link(readings).grade == Grade::unknown);
  }
}

TEST_CASE("bandwidth is compared with the device's past") {
  DeviceRecord record = record_of(sound_profile());
  const auto grade_at = [&](double rate) {
    return check_bandwidth_history({&record, measured(readings_at(rate))}).grade;
  };
  CHECK(grade_at(48) == Grade::pass);
  CHECK(grade_at(40) == Grade::warn);
  CHECK(grade_at(25) == Grade::fail);

  SUBCASE("one slow direction is enough") {
    Readings readings = readings_at(50);
    readings.download *= 2;
    CHECK(check_bandwidth_history({&record, measured(readings)}).grade == Grade::fail);
  }
  SUBCASE("probing a bad link again and again does not make it normal") {
    HistoryEntry slow = record.history[0];
    slow.readings = readings_at(25);
    slow.fingerprint.driver = "2";
    record.history.insert(record.history.begin(), 9, slow);
    CHECK(grade_at(25) == Grade::fail);
    Profile newest = sound_profile();
    newest.readings = slow.readings;
    record.served = record_of(newest).served;
    CHECK(check_bandwidth_history({&record}).grade == Grade::fail);
  }
  SUBCASE("a profile is no witness for itself") {
    CHECK(check_bandwidth_history({&record}).grade == Grade::unknown);
  }
  SUBCASE("nor is other hardware, another slot or another strategy") {
    record.history.resize(3, record.history[0]);
    record.history[0].imported = true;
    record.history[1].fingerprint.link = "PCIe 6 x16";
    record.history[2].readings.strategy = pageable_copy;
    CHECK(grade_at(25) == Grade::unknown);
  }
  SUBCASE("a loaded CPU only warns") {
    record.status.device.kind = DeviceKind::cpu;
    CHECK(grade_at(5) == Grade::warn);
  }
}

TEST_CASE("bandwidth is compared with the fastest sibling") {
  std::vector records{record_of(sound_profile(0)), record_of(sound_profile(1)), record_of(sound_profile(2))};
  const std::vector<CheckedDevice> all{{&records[0], measured(readings_at(25))},
                                       {&records[1], measured(readings_at(26))},
                                       {&records[2], measured(readings_at(50))}};
  const Finding slow = check_bandwidth_siblings(all[0], all, {});
  CHECK(slow.grade == Grade::fail);
  CHECK(holds(slow.summary, "50% of cuda:2"));
  CHECK(check_bandwidth_siblings(all[2], all, {}).grade == Grade::pass);

  SUBCASE("another model is none") {
    records[2].status.device.name = "Another";
    CHECK(check_bandwidth_siblings(all[0], all, {}).grade == Grade::pass);
    CHECK(check_bandwidth_siblings(all[2], all, {}).grade == Grade::unknown);
  }
  SUBCASE("nor is a card in a faster slot") {
    const FakeHost host;
    std::vector<Device> devices;
    for (const CheckedDevice& subject : all) {
      devices.push_back(subject.device());
      host.plug(subject.device(), "2.5", subject.device().ordinal == 2 ? "32.0" : "16.0");
    }
    CHECK(check_bandwidth_siblings(all[0], all, host.read(devices)).grade == Grade::pass);
  }
}

TEST_CASE("NUMA placement") {
  Profile profile = sound_profile();
  const FakeHost host;
  const auto numa = [&] {
    const DeviceRecord record = record_of(profile);
    return check_numa({&record, measured(readings_at(50))}, host.read());
  };
  CHECK(numa().grade == Grade::unknown);
  host.write("sys/devices/system/node/has_memory", "0");
  CHECK(numa().grade == Grade::pass);
  host.write("sys/devices/system/node/has_memory", "1,2-3");
  CHECK(numa().grade == Grade::warn);
  host.write("sys/devices/system/node/has_memory", "0-1");
  CHECK(numa().grade == Grade::unknown);

  profile.readings.far_node = 1;
  profile.readings.far_upload = profile.readings.upload * 1.03;
  CHECK(numa().grade == Grade::pass);

  profile.readings.far_upload = profile.readings.upload * 3;
  const Finding far = numa();
  CHECK(far.grade == Grade::warn);
  CHECK(holds(far.summary, "on node 0; uploads from node 1 take 3"));
  CHECK(holds(far.fix, "--membind=0"));

  host.write("proc/self/status", "Name:\tcopyplan\nMems_allowed:\t2\nMems_allowed_list:\t1");
  CHECK(numa().grade == Grade::fail);
}

TEST_CASE("overlap of copies and kernels") {
  DeviceRecord record = record_of(sound_profile());
  Readings readings = readings_at(50);
  const auto overlap = [&] { return check_overlap({&record, measured(readings)}); };
  CHECK(overlap().grade == Grade::pass);

  SUBCASE("a driver that gives it up on a profiling queue") {
    readings.overlaps.push_back(overlap_taking(4ms));
    readings.overlaps.back().profiling = true;
    CHECK(overlap().grade == Grade::warn);
    CHECK(holds(overlap().fix, "CL_QUEUE_PROFILING_ENABLE"));
  }
  SUBCASE("or for rectangles") {
    readings.overlaps.push_back(overlap_taking(4ms));
    readings.overlaps.back().strategy.transfer = Transfer::rect;
    CHECK(holds(overlap().summary, "rectangles"));
  }
  SUBCASE("losing it fails, and never having had it warns") {
    readings.overlaps = {overlap_taking(4ms)};
    CHECK(overlap().grade == Grade::fail);
    record.history[0].readings = readings;
    CHECK(overlap().grade == Grade::warn);
  }
  SUBCASE("unmeasured") {
    readings.overlaps.clear();
    CHECK(overlap().grade == Grade::unknown);
  }
}

TEST_CASE("transfers that nobody asked for are timed for each way to create a buffer") {
  Profile profile = sound_profile();
  const auto implicit = [&] {
    const DeviceRecord record = record_of(profile);
    return check_implicit_transfers({&record});
  };
  CHECK(implicit().grade == Grade::unknown);

  // Allocating at the first launch takes longer than a copy would, and is none.
  const BufferLife plain{"CL_MEM_READ_WRITE", reading_bytes, 5us, 3ms, 4us, 2ms, 100us, 2ms};
  profile.buffer_lives = {plain, plain, plain};
  profile.buffer_lives[1].flags = "CL_MEM_USE_HOST_PTR";
  profile.buffer_lives[2].flags = "CL_MEM_COPY_HOST_PTR";
  CHECK(implicit().grade == Grade::pass);

  profile.buffer_lives[1].later_launch = 4ms;
  profile.buffer_lives[2].create = 30ms;
  const Finding finding = implicit();
  CHECK(finding.grade == Grade::warn);
  REQUIRE(finding.table.size() == 4);
  CHECK(finding.table[1].back() == "-");
  CHECK(finding.table[2][3] == "4 ms");
  CHECK(finding.table[2].back() == "every launch");
  CHECK(finding.table[3].back() == "create");
  CHECK(holds(finding.fix, "with CL_MEM_READ_WRITE, and"));

  profile.buffer_lives[0].later_launch = 4ms;
  CHECK(implicit().grade == Grade::fail);
}

TEST_CASE("a profile that cannot be trusted warns, with the reason") {
  Profile profile = sound_profile();
  const auto doubt = [](const DeviceRecord& record, double rate = 50) {
    const Finding finding = check_profile({&record, measured(readings_at(rate))});
    return finding.grade == Grade::warn && holds(finding.fix, "copyplan probe") ? finding.summary : "none";
  };
  const DeviceRecord sound = record_of(profile);
  CHECK(check_profile({&sound, measured(readings_at(50))}).grade == Grade::pass);
  CHECK(check_profile({&sound, {SpotCheck::Result::absent}}).grade == Grade::unknown);
  CHECK(doubt(record_of(profile, Basis::stale, "the driver changed")) == "stale: the driver changed");
  CHECK(holds(doubt(record_of(profile, Basis::imported)), "imported"));
  CHECK(holds(doubt(sound, 100), "uploads have drifted from 50 GB/s to 100 GB/s"));
  CHECK(doubt({.status = {profile.device}}) == "it has no profile");
  profile.disturbance = "process 7 ran";
  CHECK(holds(doubt(record_of(profile)), "process 7 ran"));
}

TEST_CASE("strategies that failed") {
  Profile profile = sound_profile();
  Readings readings = profile.readings;
  const auto strategies = [&] {
    const DeviceRecord record = record_of(profile);
    return check_strategies({&record, measured(readings)});
  };
  profile.unavailable = {{registered_copy, "the host refuses registration"}};
  CHECK(strategies().grade == Grade::pass);
  profile.unavailable[0].failed = true;
  CHECK(strategies().grade == Grade::warn);
  CHECK(strategies().evidence.at(0) == "registered/copy failed: the host refuses registration");
  readings.strategy = pageable_copy;
  CHECK(strategies().grade == Grade::fail);
  profile.unavailable = {{pinned_copy, "this device cannot pin"}};
  CHECK(strategies().grade == Grade::pass);
}

}  // namespace copyplan::patients
