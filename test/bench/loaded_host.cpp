#include "loaded_host.hpp"

#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <thread>

namespace copyplan::bench {

void spin() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (;;) asm volatile("");
}

Spinners::Spinners(int count) {
  // Spawned, since a fork would make every page of the benchmark's memory fault once more.
  std::string program = "/proc/self/exe";
  std::string argument{spin_argument};
  const std::array<char*, 3> words{program.data(), argument.data(), nullptr};
  for (pid_t process = 0; std::ssize(processes_) < count; processes_.push_back(process)) {
    if (posix_spawn(&process, words[0], nullptr, nullptr, words.data(), environ) != 0) {
      throw std::runtime_error{"cannot start a spinning process"};
    }
  }
  // The scheduler takes a moment to spread them out.
  if (count > 0) std::this_thread::sleep_for(std::chrono::milliseconds{300});
}

Spinners::~Spinners() {
  for (const pid_t process : processes_) kill(process, SIGKILL);
  for (const pid_t process : processes_) waitpid(process, nullptr, 0);
}

int usable_cores() {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  return CPU_COUNT(&cpus);
}

void hold_to_cores(int count) {
  cpu_set_t cpus;
  sched_getaffinity(0, sizeof cpus, &cpus);
  for (int cpu = CPU_SETSIZE - 1; CPU_COUNT(&cpus) > count; --cpu) CPU_CLR(cpu, &cpus);
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    sched_setaffinity(std::stoi(thread.path().filename()), sizeof cpus, &cpus);
  }
}

}  // namespace copyplan::bench
