// Usage: bench_question [PROFILE.json]
// Times a prepared question over varying sizes, beside a full plan. It fails if the question allocates or
// makes a system call. With no file it asks the default source.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <random>

#include "../client/clients.hpp"

namespace {

thread_local std::size_t allocations = 0;

// Even in the logarithm from 1 byte to 1 GiB, and too many for a branch predictor to learn.
std::vector<std::uint64_t> random_sizes() {
  std::mt19937_64 random{1};
  std::vector<std::uint64_t> sizes(1 << 16);
  for (auto& size : sizes)
    size = static_cast<std::uint64_t>(std::exp2(std::uniform_real_distribution{0.0, 30.0}(random)));
  return sizes;
}

struct Cost {
  double nanoseconds = 0;  // The median of the rounds.
  double allocations = 0;
};

template <class Ask>
Cost cost_per_call(const std::vector<std::uint64_t>& sizes, std::size_t calls, Ask ask) {
  std::array<double, 31> rounds{};
  const std::size_t before = allocations;
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t i = 0; i < calls; ++i) ask(sizes[i]);
    round = std::chrono::duration<double, std::nano>{std::chrono::steady_clock::now() - start}.count();
  }
  std::sort(rounds.begin(), rounds.end());
  return {rounds[rounds.size() / 2] / static_cast<double>(calls),
          static_cast<double>(allocations - before) / static_cast<double>(calls * rounds.size())};
}

// From here on, any system call of this thread but the one that exits kills the process.
bool forbid_system_calls() {
  std::array<sock_filter, 4> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)}};
  const sock_fprog program{rules.size(), rules.data()};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

}  // namespace

// Everything that allocates, operator new included, comes through here.
extern "C" void* __libc_malloc(std::size_t size);  // NOLINT(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}

int main(int argc, char** argv) try {
  copyplan::ClientOptions options;
  options.profile = argc > 1 ? argv[1] : nullptr;
  const copyplan::Client client{options};
  const copyplan::Question question{copyplan::Request{}, client};
  const auto sizes = random_sizes();

  const Cost plan = cost_per_call(sizes, 64, [&](std::uint64_t size) {
    copyplan::Plan{copyplan::Request{size}, client}.best();
  });
  const Cost ask = cost_per_call(sizes, sizes.size(), [&](std::uint64_t size) { question.ask(size); });
  std::printf("full plan          %10.1f ns  %6.1f allocations\n", plan.nanoseconds, plan.allocations);
  std::printf("prepared question  %10.1f ns  %6.1f allocations  (target: 50 ns, none)\n", ask.nanoseconds,
              ask.allocations);

  const bool can_tell = client_test::holds_in_child(forbid_system_calls);
  const bool silent = client_test::holds_in_child([&] {
    question.ask(1);  // The first in a child starts its watcher.
    forbid_system_calls();
    for (const std::uint64_t size : sizes) question.ask(size);
    return true;
  });
  std::printf("system calls       %s\n", !can_tell ? "unknown: seccomp is unavailable"
                                         : silent  ? "none"
                                                   : "SOME");
  return plan.allocations > 0 && ask.allocations == 0 && silent ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
