#include "probes/timing/samples.hpp"

#include <doctest/doctest.h>

#include <vector>

#include "probes/discovery/discovery.hpp"
#include "test/transfer/fake_root.hpp"

namespace copyplan::test {
namespace {

std::vector<Sample> samples_of(std::initializer_list<double> seconds) {
  std::vector<Sample> samples;
  for (const double one : seconds) samples.push_back({Seconds{one}, Seconds{one / 2}});
  return samples;
}

}  // namespace

TEST_CASE("a summary ignores an outlier and keeps the spread") {
  const Timing timing = summarise(samples_of({5, 1, 2, 3, 4, 6, 7, 8, 9, 10, 1000}));
  CHECK(timing.seconds.count() == 6);
  CHECK(timing.low.count() == 2);
  CHECK(timing.high.count() == 10);
  CHECK(timing.cpu.count() == 3);
  CHECK(summarise(samples_of({9, 2})).seconds.count() == 2);
}

TEST_CASE("sampling stops when the median is stable, or too dear to improve") {
  const StoppingRule rule{
      .tolerance = 0.02, .least_samples = 5, .most_samples = 8, .allowance = Seconds{1000}};
  CHECK_FALSE(rule.settled({}));
  CHECK_FALSE(rule.settled(samples_of({1, 1, 1, 1})));
  CHECK(rule.settled(samples_of({1, 1.01, 1, 0.99, 50})));
  CHECK_FALSE(rule.settled(samples_of({1, 2, 3, 1, 2, 3, 1})));
  CHECK(rule.settled(samples_of({1, 2, 3, 1, 2, 3, 1, 2})));
  CHECK_FALSE(rule.settled(samples_of({500, 600})));
  CHECK(rule.settled(samples_of({300, 400, 900})));
  CHECK_FALSE(rule.settled(samples_of({2000})));
  CHECK(rule.settled(samples_of({2000, 3000})));
}

TEST_CASE("a link's maximum is what its slot allows too") {
  const FakeRoot root;
  const std::string folder = "/sys/bus/pci/devices/0000:3b:00.0";
  root.write(folder + "/current_link_speed", "2.5 GT/s PCIe");
  root.write(folder + "/current_link_width", "8");
  root.write(folder + "/max_link_speed", "32.0 GT/s PCIe");
  root.write(folder + "/max_link_width", "16");
  CHECK(link_in_sysfs("0000:3b:00.0", root.path()) == LinkState{1, 8, 5, 16});
  root.write(folder + "/../max_link_speed", "16.0 GT/s PCIe");
  CHECK(link_in_sysfs("0000:3b:00.0", root.path()) == LinkState{1, 8, 4, 16});
  root.write(folder + "/current_link_speed", "Unknown");
  root.write(folder + "/current_link_width", "63");
  CHECK(link_in_sysfs("0000:3b:00.0", root.path()) == LinkState{0, 0, 4, 16});
}

TEST_CASE("an AMD card's link is that of its slot, and not the one inside it") {
  const FakeRoot root;
  std::string folder = "/sys/devices/pci0000:00";
  const auto add = [&](const std::string& name, const std::string& vendor, const std::string& width) {
    folder += '/' + name;
    root.write(folder + "/vendor", vendor);
    for (const char* when : {"/current", "/max"}) root.write(folder + when + "_link_speed", "16.0 GT/s PCIe");
    root.write(folder + "/current_link_width", width);
    root.write(folder + "/max_link_width", "16");
  };
  add("root port", "0x1022", "4");
  add("upstream port", "0x1002", "4");
  add("downstream port", "0x1002", "16");
  add("gpu", "0x1002", "16");
  std::filesystem::create_directories(root.path() + "/sys/bus/pci/devices");
  std::filesystem::create_symlink(root.path() + folder, root.path() + "/sys/bus/pci/devices/0000:03:00.0");
  CHECK(link_in_sysfs("0000:03:00.0", root.path()) == LinkState{4, 4, 4, 16});
  root.write("/sys/devices/pci0000:00/root port/max_link_width", "4");
  CHECK(link_in_sysfs("0000:03:00.0", root.path()) == LinkState{4, 4, 4, 4});
}

}  // namespace copyplan::test
