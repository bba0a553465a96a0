#include "bench_daemon.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "ipc/connection.hpp"
#include "ipc/remote.hpp"

namespace copyplan {

FileDescriptor dial(const std::string& path) {
  const sockaddr_un address = unix_address(path);
  FileDescriptor file{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  if (connect(file.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) return {};
  return file;
}

BenchDaemon::BenchDaemon(const std::vector<Profile>& profiles) {
  write_host(false);
  folder_.write("config", "probe: {when: never}\nlimits: {connections_per_user: 2048}");
  start();
  const auto service = connect_service(socket_path());
  service->wait({});
  service->import_profiles(profiles, {.force = true});
}

BenchDaemon::~BenchDaemon() {
  if (pid_ > 0) stop();
}

void BenchDaemon::write_host(bool hold) const {
  folder_.write("host", fmt::format(R"({{"devices": [{{"serial": 1, "hold": {}}},
                                                     {{"serial": 2, "like": "opencl"}}]}})",
                                    hold));
}

void BenchDaemon::start() {
  const std::string bin = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("COPYPLAN_WORKER", (bin + "/made_up_worker").c_str(), 1);
    setenv("COPYPLAN_TEST_HOST", (folder_ / "host").c_str(), 1);
    dup2(open((folder_ / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600), STDERR_FILENO);
    execl((bin + "/copypland").c_str(), "copypland", "--config", (folder_ / "config").c_str(), "--socket",
          socket_path().c_str(), "--db", (folder_ / "db").c_str(), nullptr);
    _exit(127);
  }
  while (!dial(socket_path())) {
    if (waitpid(pid_, nullptr, WNOHANG) != 0) {
      pid_ = -1;
      throw Exception{Failure::failed, "copypland did not start: " + folder_.read("log")};
    }
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }
}

Seconds BenchDaemon::stop() {
  const auto begin = std::chrono::steady_clock::now();
  kill(pid_, SIGTERM);
  waitpid(std::exchange(pid_, -1), nullptr, 0);
  return std::chrono::steady_clock::now() - begin;
}

void BenchDaemon::begin_endless_probe() {
  struct Begun {};
  write_host(true);
  try {
    connect_service(socket_path())->probe({}, [](const ProbeProgress& progress) {
      if (progress.fraction > 0) throw Begun{};
    });
  } catch (const Begun&) {
    return;
  }
  throw Exception{Failure::failed, "the probe did not begin: " + folder_.read("log")};
}

double BenchDaemon::resident_bytes() const {
  std::ifstream rollup{fmt::format("/proc/{}/smaps_rollup", pid_)};
  std::string word;
  while (rollup >> word && word != "Rss:") continue;
  double kibibytes = 0;
  if (!(rollup >> kibibytes)) throw Exception{Failure::failed, "cannot read the daemon's resident size"};
  return kibibytes * KiB;
}

Seconds BenchDaemon::cpu_time() const {
  clockid_t clock{};
  timespec time{};
  if (clock_getcpuclockid(pid_, &clock) != 0 || clock_gettime(clock, &time) != 0) {
    throw Exception{Failure::failed, "cannot read the daemon's CPU time"};
  }
  return std::chrono::seconds{time.tv_sec} + std::chrono::nanoseconds{time.tv_nsec};
}

}  // namespace copyplan
