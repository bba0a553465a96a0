#include "probes/worker/setup.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

namespace copyplan {
namespace {

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool made_writable(const std::string& folder) {
  mkdir(folder.c_str(), 0700);
  return access(folder.c_str(), W_OK | X_OK) == 0;
}

// Drivers load code from their cache, so one in a shared place must be this user's alone.
bool made_private(const std::string& folder) {
  struct stat facts {};
  return made_writable(folder) && lstat(folder.c_str(), &facts) == 0 && S_ISDIR(facts.st_mode) &&
         facts.st_uid == geteuid() && (facts.st_mode & 077) == 0;
}

std::string cache_folder() {
  if (auto of_unit = environment_value("CACHE_DIRECTORY"); made_writable(of_unit)) return of_unit;
  if (auto named = environment_value("XDG_CACHE_HOME"); made_writable(named)) return named;
  const std::string home = environment_value("HOME");
  if (!home.empty() && made_writable(home + "/.cache")) return home + "/.cache";
  for (const std::string& shared : {environment_value("TMPDIR"), std::string{"/tmp"}}) {
    auto folder = shared + "/copyplan-cache-" + std::to_string(geteuid());
    if (!shared.empty() && made_private(folder)) return folder;
  }
  return {};
}

}  // namespace

void die_with_parent(int socket) {
  // SIGKILL here would spare the rest of the group. This only sees to it that the thread below can run.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  std::thread{[socket] {
    pollfd watched{socket, POLLRDHUP, 0};
    while (poll(&watched, 1, -1) < 0) continue;
    kill(getpgrp() == getpid() ? 0 : getpid(), SIGKILL);
  }}.detach();
}

void volunteer_for_oom_killer() {
  const int file = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
  if (file < 0) return;
  [[maybe_unused]] const ssize_t written = write(file, "1000", 4);
  close(file);
}

void provide_cache_folder() {
  const std::string folder = cache_folder();
  if (folder.empty()) return;
  setenv("XDG_CACHE_HOME", folder.c_str(), 1);
  if (access(environment_value("HOME").c_str(), W_OK) != 0) {
    setenv("CUDA_CACHE_PATH", (folder + "/nvidia").c_str(), 0);
  }
}

}  // namespace copyplan
