// The real worker, on a simulated management library.
#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>

#include "../../support/scratch.hpp"
#include "service/probe_runner.hpp"

namespace copyplan {
namespace {

struct SimulatedCard {
  Scratch folder;
  Device device{.id = "cuda-00000000-0000-0000-0000-000000000001",
                .name = "A card",
                .uuid = "00000000-0000-0000-0000-000000000001"};

  // `state` is as for env(1), without the variables' prefix.
  Occupancy seen(std::initializer_list<const char*> state, const std::string& launcher = "") const {
    std::string script = "#!/bin/sh\nexport LD_LIBRARY_PATH='" SIMULATED_NVML_FOLDER "'";
    for (const char* each : state) script += std::string{" SIMULATED_NVML_"} + each;
    folder.write("worker", script + "\nexec " + launcher + " '" REAL_WORKER "' --job\n");
    std::filesystem::permissions(folder / "worker", std::filesystem::perms::owner_all);
    return occupancy_of(Prober{folder / "worker"}, device);
  }

  bool busy(std::initializer_list<const char*> state, const std::string& words,
            const std::string& launcher = "") const {
    return why_busy(seen(state, launcher)).find(words) != std::string::npos;
  }
};

TEST_CASE_FIXTURE(SimulatedCard, "a listed process and the compute mode are read") {
  CHECK(why_busy(seen({"OWN=3"})).empty());
  CHECK(busy({"OWN='900 890'"}, "process 4242"));
  CHECK(seen({"OWN='900 890'"}).unlisted_bytes <= 10 * MiB);
  CHECK(seen({"MODE=3"}).exclusive);
  CHECK_FALSE(seen({"MODE=0"}).exclusive);
}

TEST_CASE_FIXTURE(SimulatedCard, "the driver of CUDA 11.4 lists its processes too") {
  CHECK(busy({"OWN='900 890'"}, "process 4242", "env LD_LIBRARY_PATH='" SIMULATED_NVML_FOLDER "/11.4'"));
}

TEST_CASE_FIXTURE(SimulatedCard, "on MIG, memory in use and the other instances count") {
  CHECK(why_busy(seen({"OWN=37", "SIBLING=107"})).empty());
  CHECK(busy({"OWN=512", "SIBLING=13"}, "512 MiB of its memory"));
  CHECK(busy({"OWN=13", "SIBLING='100 80'"}, "another MIG instance"));
  CHECK(busy({"OWN=13", "SIBLING=9000"}, "another MIG instance"));
  CHECK_FALSE(seen({"OWN='900 890'", "SIBLING=13"}).sibling_in_use);
}

TEST_CASE_FIXTURE(SimulatedCard, "without a list, memory counts, and on a desktop the load") {
  CHECK(busy({"NO_LIST=1", "OWN=512"}, "512 MiB of its memory"));
  CHECK(why_busy(seen({"NO_LIST=1", "OWN=1500", "DISPLAY=1", "LOAD=12"})).empty());
  CHECK(busy({"NO_LIST=1", "OWN=1500", "DISPLAY=1", "LOAD=97"}, "a load of 97%"));
}

TEST_CASE_FIXTURE(SimulatedCard, "in a container, memory that no listed process holds counts") {
  const std::string container = "unshare --user --pid --fork";
  if (std::system((container + " true 2>/dev/null").c_str()) != 0) {
    MESSAGE("skipped: this system allows no PID namespace");
    return;
  }
  CHECK(why_busy(seen({"OWN=4"}, container)).empty());
  CHECK(busy({"OWN=512"}, "512 MiB of its memory", container));
  CHECK(seen({"OWN='1412 900'"}, container).unlisted_bytes == 512 * MiB);
}

TEST_CASE_FIXTURE(SimulatedCard, "unlisted memory is the caller's only if it holds the device") {
  const Occupancy unlisted{.processes = 0, .unlisted_bytes = GiB};
  setenv("COPYPLAN_CALLER_DEVICES", device.id.c_str(), 1);
  CHECK(why_busy(classify_users(unlisted, device).others).empty());
  CHECK_FALSE(why_busy(classify_users({.sibling_in_use = true}, device).others).empty());
  setenv("COPYPLAN_CALLER_DEVICES", "", 1);
  CHECK_FALSE(why_busy(classify_users(unlisted, device).others).empty());
  unsetenv("COPYPLAN_CALLER_DEVICES");
}

}  // namespace
}  // namespace copyplan
