#include "cli/launch/signal_witness.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <string>
#include <thread>
#include <utility>

#include <fmt/core.h>

namespace copyplan::cli {
namespace {

pid_t start_witness() {
  const pid_t parent = getpid();
  const pid_t process = fork();
  if (process != 0) return process;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  closefrom(STDIN_FILENO);
  unsetenv("LD_PRELOAD");  // NOLINT(concurrency-mt-unsafe): a forked child has one thread.
  if (getppid() == parent) execlp("sleep", "sleep", "2000000000", nullptr);
  _exit(0);
}

void end_witness(pid_t process) {
  if (process > 0 && kill(process, SIGKILL) == 0) waitpid(process, nullptr, 0);
}

std::uint64_t pending_in(pid_t process) {
  std::ifstream status{fmt::format("/proc/{}/status", process)};
  std::uint64_t pending = 0;
  for (std::string word; status >> word && word != "ShdPnd:";) continue;
  status >> std::hex >> pending;
  return pending;
}

}  // namespace

SignalWitness::SignalWitness() : process_{start_witness()} {}

SignalWitness::~SignalWitness() { end_witness(process_); }

// Only a new witness has no signal pending. It starts before the old one is read, so that none is missed.
void SignalWitness::collect() {
  if (pending_in(process_) == 0) return;
  const pid_t old = std::exchange(process_, start_witness());
  seen_ |= pending_in(old);
  end_witness(old);
}

bool SignalWitness::saw(int number) {
  const std::uint64_t bit = std::uint64_t{1} << (number - 1);
  // A service manager signals the processes of a job one after another.
  if (((seen_ | pending_in(process_)) & bit) == 0) std::this_thread::sleep_for(std::chrono::milliseconds{20});
  if (((seen_ | pending_in(process_)) & bit) == 0) return false;
  drop(bit);
  return true;
}

void SignalWitness::forget() { drop(UINT64_MAX); }

// A signal that is pending here may have been sent to all just now, so it stays witnessed until it is taken.
void SignalWitness::drop(std::uint64_t signals) {
  collect();
  seen_ &= ~signals | pending_in(getpid());
}

}  // namespace copyplan::cli
