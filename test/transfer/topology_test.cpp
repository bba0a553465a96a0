#include <doctest/doctest.h>

#include "test/transfer/fake_root.hpp"
#include "transfer/devices.hpp"

namespace copyplan::test {

TEST_CASE("lists of CPUs are read") {
  CHECK(parse_id_list("0-2,8,10-11") == std::vector{0, 1, 2, 8, 10, 11});
  CHECK(parse_id_list("").empty());
}

TEST_CASE("the tightest quota of any enclosing cgroup caps the threads") {
  const FakeRoot root;
  const auto all = static_cast<int>(root.topology().cpus_near(-1).size());
  SUBCASE("version 2") {
    root.write("/proc/self/cgroup", "0::/jobs/one");
    root.write("/sys/fs/cgroup/jobs/one/cpu.max", "max 100000");
    CHECK(root.topology().threads_near(-1) == all);
    root.write("/sys/fs/cgroup/jobs/cpu.max", "150000 100000");
    CHECK(root.topology().threads_near(-1) == 1);
  }
  SUBCASE("version 1") {
    root.write("/proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job");
    root.write("/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000");
    root.write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1");
    CHECK(root.topology().threads_near(-1) == all);
    root.write("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "20000");
    CHECK(root.topology().threads_near(-1) == 1);
  }
}

TEST_CASE("available memory is the lower of the host's and the cgroup's") {
  const FakeRoot root;
  root.write("/proc/meminfo", "MemTotal: 9000000 kB\nMemAvailable:    2097152 kB");
  root.write("/proc/self/cgroup", "0::/job");
  root.write("/sys/fs/cgroup/job/memory.max", "max");
  CHECK(root.topology().available_bytes() == 2 * GiB);
  root.write("/sys/fs/cgroup/job/memory.max", "1073741824");
  CHECK(root.topology().available_bytes() == GiB);
}

TEST_CASE("threads stay on the device's node unless none of its CPUs is allowed") {
  const FakeRoot root;
  const CpuList allowed = root.topology().cpus_near(-1);
  root.write("/sys/devices/system/node/node0/cpulist", std::to_string(allowed.back()));
  root.write("/sys/devices/system/node/node1/cpulist", "1023");
  CHECK(root.topology().cpus_near(0) == CpuList{allowed.back()});
  CHECK(root.topology().cpus_near(1) == allowed);
}

TEST_CASE("the farthest node is one with CPUs") {
  const FakeRoot root;
  root.write("/sys/devices/system/node/online", "0-3");
  root.write("/sys/devices/system/node/has_cpu", "0-2");
  root.write("/sys/devices/system/node/node1/distance", "12 10 32 80");
  CHECK(root.topology().farthest_node_from(1) == 2);
  CHECK_FALSE(root.topology().farthest_node_from(-1));
}

TEST_CASE("a derived UUID never changes, since stored profiles are keyed by it") {
  Device device{.api = Api::opencl};
  set_uuid(device, uuid_from_text("a device"));
  CHECK(device.id == "opencl-6b875f6c-0076-c15a-1e58-ef124782a349");
}

}  // namespace copyplan::test
