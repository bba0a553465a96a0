#include <doctest/doctest.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include <fmt/core.h>

#include "probes/discovery/discovery.hpp"
#include "test/transfer/fake_root.hpp"

namespace copyplan::test {
namespace {

struct OtherVendorsCard : FakeRoot {
  std::string address = "0000:03:00.0";
  std::string card = "/sys/bus/pci/devices/" + address;

  Occupancy seen() const { return occupancy_in_kernel(address, path()); }

  // The load that one client causes, whose statistics are `before` at first and `after` at the last reading.
  // The file is a pipe, so the readings come in order however slow the host is.
  int load_of_client(const std::string& device, const std::string& before, const std::string& after) const {
    write("/proc/77/fd/0", "");
    write("/proc/77/fdinfo/0", "");
    std::filesystem::create_symlink("/dev/dri/renderD128", path() + "/proc/77/fd/5");
    const std::string info = path() + "/proc/77/fdinfo/5";
    const std::string head = fmt::format("pos:\t0\ndrm-client-id:\t3\ndrm-pdev:\t{}\n", device);
    REQUIRE(mkfifo(info.c_str(), 0600) == 0);
    const std::jthread kernel{[&] {
      for (const std::string& text : {before, before, after}) {
        std::ofstream reading{info};
        unlink(info.c_str());
        mkfifo(info.c_str(), 0600);
        reading << head << text;
        if (device != address) return;  // Another card's client is read only once.
      }
    }};
    const Occupancy users = seen();
    CHECK(users.unknowable);
    return users.unlisted_load;
  }
};

}  // namespace

TEST_CASE_FIXTURE(OtherVendorsCard, "a GPU of which the kernel says nothing is not known to be free") {
  CHECK(seen().unknowable);
  CHECK(seen().unlisted_load == 0);
}

TEST_CASE_FIXTURE(OtherVendorsCard, "the load in sysfs is read") {
  for (const int load : {0, 97}) {
    write(card + "/gpu_busy_percent", std::to_string(load));
    CHECK(seen().unlisted_load == load);
    CHECK_FALSE(seen().unknowable);
  }
}

TEST_CASE_FIXTURE(OtherVendorsCard, "AMD's compute driver lists the processes with memory on this GPU") {
  const std::string kfd = "/sys/class/kfd/kfd";
  write(card + "/drm/renderD129/dev", "226:129");
  for (const int node : {1, 2}) {
    write(fmt::format("{}/topology/nodes/{}/gpu_id", kfd, node), std::to_string(500 + node));
    write(fmt::format("{}/topology/nodes/{}/properties", kfd, node),
          fmt::format("simd_count 440\ndrm_render_minor {}", 127 + node));
  }
  write(kfd + "/proc/41/vram_501", "8000000000");
  write(kfd + "/proc/41/vram_502", "2097152");
  CHECK(seen().processes == 0);
  CHECK_FALSE(seen().unknowable);
  write(kfd + "/proc/42/vram_502", "8000000000");
  CHECK(seen().processes == 1);
  CHECK(seen().pids == std::vector{42});
}

TEST_CASE_FIXTURE(OtherVendorsCard, "a DRM client's engine time shows a job") {
  const std::string start = "drm-engine-compute:\t5 ns\n";
  const std::string much_later = "drm-engine-compute:\t9000000000000 ns\n";
  SUBCASE("in nanoseconds") { CHECK(load_of_client(address, start, much_later) == 100); }
  SUBCASE("unless it stands still") { CHECK(load_of_client(address, much_later, much_later) == 0); }
  SUBCASE("unless it is another card's") { CHECK(load_of_client("0000:04:00.0", start, much_later) == 0); }
  SUBCASE("in cycles") {
    CHECK(load_of_client(address, "drm-cycles-ccs:\t10\ndrm-total-cycles-ccs:\t1000\n",
                         "drm-cycles-ccs:\t760\ndrm-total-cycles-ccs:\t2000\n") == 75);
  }
}

}  // namespace copyplan::test
