#include "patients.hpp"

namespace copyplan::patients {

TEST_CASE("what cannot be read is unknown") {
  const FakeHost host;
  SUBCASE("as it is missing") {}
  SUBCASE("as it is garbled") {
    host.write("proc/self/limits", "Max locked memory   lots");
    host.write("sys/kernel/mm/transparent_hugepage/enabled", "always] [madvise");
    host.write("sys/devices/system/node/online", "0-99999999");
    host.write("etc/OpenCL/vendors", "a file in place of the folder");
  }
  const std::vector records{DeviceRecord{.status = {sound_profile().device}}};
  for (const Finding& finding : examine({records, [&] { return host.read(); }})) {
    CAPTURE(finding.summary);
    CHECK(finding.grade == (finding.check == Check::profile ? Grade::warn : Grade::unknown));
  }
}

TEST_CASE("a PCI address from a file cannot lead elsewhere") {
  const FakeHost host;
  Device device = sound_profile().device;
  host.plug(device, "32.0");
  CHECK(host.read({device}).pci_of(device).card == LinkSpeed{5, 16});
  device.pci_address = "../devices/" + device.pci_address;
  CHECK(host.read({device}).pci.empty());
}

TEST_CASE("the memlock limit") {
  const FakeHost host;
  const DeviceRecord record = record_of(sound_profile());
  std::vector<CheckedDevice> subjects{{&record}};
  const auto grade_with = [&](const std::string& soft) {
    host.write("proc/self/limits",
               "Max open files  1024  4096  files\nMax locked memory   " + soft + "  unlimited  bytes");
    return check_memlock(host.read(), subjects).grade;
  };
  CHECK(grade_with("unlimited") == Grade::pass);
  CHECK(grade_with("1073741824") == Grade::pass);
  CHECK(grade_with("65536") == Grade::warn);

  subjects[0].spot = measured(readings_at(50));
  CHECK(grade_with("65536") == Grade::pass);
  subjects[0].spot.readings.strategy = pageable_copy;
  CHECK(grade_with("65536") == Grade::warn);
}

TEST_CASE("transparent huge pages") {
  const FakeHost host;
  const auto grade_with = [&](const std::string& setting) {
    host.write("sys/kernel/mm/transparent_hugepage/enabled", setting);
    return check_huge_pages(host.read()).grade;
  };
  CHECK(grade_with("[always] madvise never") == Grade::pass);
  CHECK(grade_with("always [madvise] never") == Grade::pass);
  CHECK(grade_with("always madvise [never]") == Grade::warn);
  host.write("proc/self/status", "THP_enabled:\t0");
  CHECK(grade_with("[always] madvise never") == Grade::warn);
}

TEST_CASE("an OpenCL driver that the loader does not know") {
  const FakeHost host;
  const auto registration = [&](const std::string& vendors = {}) {
    return check_opencl_registration(host.read({}, vendors));
  };
  host.write("usr/lib/x86_64-linux-gnu/libnvidia-opencl.so.1", "");
  CHECK(registration().grade == Grade::warn);
  CHECK(
      holds(registration().fix,
            "echo /usr/lib/x86_64-linux-gnu/libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia-opencl.icd"));

  host.write("etc/OpenCL/vendors/nvidia.icd.disabled", "libnvidia-opencl.so.1");
  CHECK(registration().grade == Grade::warn);
  host.write("etc/OpenCL/vendors/nvidia.icd", "libnvidia-opencl.so.1");
  CHECK(registration().grade == Grade::pass);

  CHECK(registration("nvidia.icd").grade == Grade::pass);
  CHECK(registration("libnvidia-opencl.so.1").grade == Grade::pass);
  CHECK(holds(registration("/elsewhere").fix, "OCL_ICD_VENDORS"));

  host.write("etc/OpenCL/vendors/old.icd", "/opt/gone/libold.so");
  CHECK(registration().summary == "/opt/gone/libold.so is registered but not installed");
}

}  // namespace copyplan::patients
