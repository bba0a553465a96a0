// bench_socket [EXPORT]: the daemon's speed and footprint on two cores, each beside its target. It serves two
// made-up profiles of 5,000 points, or those of an exported file. Exits 1 if a target is missed.

#include <sched.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include <fmt/core.h>

#include "base/error.hpp"
#include "bench_daemon.hpp"
#include "formats/profile_json.hpp"
#include "ipc/remote.hpp"
#include "made_up/devices.hpp"

namespace copyplan {
namespace {

using Stopwatch = std::chrono::steady_clock;

double seconds_since(Stopwatch::time_point start) { return Seconds{Stopwatch::now() - start}.count(); }

Profile dense_profile(std::string_view name) {
  Profile profile = made_up::profile_of(made_up::traits_named(name));
  std::size_t points = 0;
  for (const Series& series : profile.series) points += series.curve.points().size();
  for (std::mt19937_64 random{1}; points < 5000;) {
    Curve& curve = profile.series[random() % profile.series.size()].curve;
    const std::size_t before = curve.points().size();
    Point point = curve.points()[random() % before];
    point.bytes += random() % point.bytes;
    if (!curve.covers(point.bytes)) continue;
    point.timing = curve.at(point.bytes);
    curve.insert(point);
    points += curve.points().size() - before;
  }
  return profile;
}

// Sizes from 1 B to 1 GiB, both directions, both devices, and three counts of reuse.
std::vector<std::string> varied_calls() {
  std::mt19937_64 random{1};
  std::vector<std::string> calls;
  for (int i = 0; i < 4096; ++i) {
    const auto size = static_cast<Bytes>(std::exp2(std::uniform_real_distribution{0.0, 30.0}(random)));
    calls.push_back(fmt::format(R"({{"method":"org.copyplan.planner.Plan","parameters":{{"bytes":{},)"
                                R"("direction":"{}","device":"{}","reuse":{}}}}}{})",
                                size, i % 2 == 0 ? "h2d" : "d2h", i % 5 == 0 ? "opencl:0" : "cuda:0",
                                std::array{1, 4, 100}[i % 3], '\0'));
  }
  return calls;
}

void send_all(const FileDescriptor& file, std::string_view bytes) {
  if (send(file.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
    throw Exception{Failure::failed, "a call could not be sent"};
  }
}

void await_reply(const FileDescriptor& file, std::string_view start) {
  std::array<char, 16 * KiB> reply;
  std::size_t length = 0;
  do {
    const ssize_t got = recv(file.get(), &reply[length], reply.size() - length, 0);
    if (got <= 0) throw Exception{Failure::failed, "no reply came"};
    length += got;
  } while (reply[length - 1] != '\0');
  const std::string_view text{reply.data(), length};
  if (!text.starts_with(start)) throw Exception{Failure::failed, "unexpected reply: " + std::string{text}};
}

constexpr std::string_view plan_start = R"({"parameters":)";

void time_round_trips(const FileDescriptor& file, std::span<const std::string> calls, std::string_view start,
                      std::vector<double>& times) {
  for (const std::string& call : calls) {
    const auto begin = Stopwatch::now();
    send_all(file, call);
    await_reply(file, start);
    times.push_back(seconds_since(begin));
  }
}

double quantile_of(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[static_cast<std::size_t>(share * static_cast<double>(values.size() - 1))];
}

// The first two cores that this process may use.
std::array<int, 2> two_cores() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return {cores[0], cores[std::min<std::size_t>(1, cores.size() - 1)]};
}

void confine(pid_t thread, std::initializer_list<int> cores) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int core : cores) CPU_SET(core, &set);
  sched_setaffinity(thread, sizeof set, &set);
}

class SocketBench {
 public:
  explicit SocketBench(const std::vector<Profile>& profiles) : daemon_{profiles} {}

  bool run() {
    restart();
    round_trips("", {cores_[0], cores_[1]}, {cores_[0], cores_[1]}, true);
    round_trips(", a core each", {cores_[0]}, {cores_[1]}, true);
    round_trips(", sharing a core", {cores_[0]}, {cores_[0]}, false);
    confine(0, {cores_[0], cores_[1]});
    confine(daemon_.pid(), {cores_[0], cores_[1]});
    beside_a_flood();
    new_questions();
    many_clients();
    idle();
    daemon_.begin_endless_probe();
    at_most("stop during a probe", daemon_.stop().count() * 1e3, "ms", 2000);
    return all_met_;
  }

 private:
  static void show(const std::string& what, double value, const char* unit, const std::string& verdict = {}) {
    fmt::print("{:<44} {:>10.2f} {:<4} {}\n", what, value, unit, verdict);
  }
  void judge(const std::string& what, double value, const char* unit, bool met, const std::string& target) {
    show(what, value, unit, fmt::format("{:<16} {}", target, met ? "met" : "MISSED"));
    all_met_ = all_met_ && met;
  }
  void at_most(const std::string& what, double value, const char* unit, double limit) {
    judge(what, value, unit, value <= limit, fmt::format("at most {}", limit));
  }
  void at_least(const std::string& what, double value, const char* unit, double limit) {
    judge(what, value, unit, value >= limit, fmt::format("at least {}", limit));
  }

  void restart() {
    daemon_.stop();
    const auto begin = Stopwatch::now();
    daemon_.start();
    const FileDescriptor file = dial(daemon_.socket_path());
    send_all(file, calls_[0]);
    await_reply(file, plan_start);
    at_most("restart to first plan", seconds_since(begin) * 1e3, "ms", 1000);
    const auto service = connect_service(daemon_.socket_path());
    for (const DeviceStatus& status : service->wait({}).devices) {
      service->profile(status.device.id);
    }
  }

  // Where the scheduler puts the two ends changes an echo's time severalfold, so each placement is shown.
  void round_trips(const std::string& placement, std::initializer_list<int> client,
                   std::initializer_list<int> server, bool judged) {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
    const std::jthread echo{[far = FileDescriptor{ends[1]}, server] {
      confine(0, server);
      std::array<char, 4096> bytes;
      for (ssize_t got = 0; (got = recv(far.get(), bytes.data(), bytes.size(), 0)) > 0;) {
        send(far.get(), bytes.data(), got, MSG_NOSIGNAL);
      }
    }};
    const FileDescriptor near{ends[0]};
    const FileDescriptor file = dial(daemon_.socket_path());
    confine(0, client);
    confine(daemon_.pid(), server);
    std::vector<double> echoes;
    std::vector<double> plans;
    for (int round = 0; round < 10; ++round) {
      time_round_trips(near, calls_, "{", echoes);
      time_round_trips(file, calls_, plan_start, plans);
    }
    show("bare echo" + placement, quantile_of(echoes, 0.5) * 1e6, "µs");
    show("Plan" + placement, quantile_of(plans, 0.5) * 1e6, "µs");
    const double ratio = quantile_of(plans, 0.5) / quantile_of(echoes, 0.5);
    judged ? at_most("Plan over echo" + placement, ratio, "x", 3)
           : show("Plan over echo" + placement, ratio, "x");
  }

  void beside_a_flood() {
    const FileDescriptor flood = dial(daemon_.socket_path());
    std::string all_calls;
    for (const std::string& call : calls_) all_calls += call;
    const std::jthread writer{[&] {
      while (send(flood.get(), all_calls.data(), all_calls.size(), MSG_NOSIGNAL) > 0) continue;
    }};
    const std::jthread reader{[&] {
      std::array<char, 64 * KiB> bytes;
      while (recv(flood.get(), bytes.data(), bytes.size(), 0) > 0) continue;
    }};
    std::vector<double> times;
    time_round_trips(dial(daemon_.socket_path()), calls_, plan_start, times);
    shutdown(flood.get(), SHUT_RDWR);
    show("Plan beside a flooding client", quantile_of(times, 0.5) * 1e6, "µs");
    show("  99th percentile", quantile_of(times, 0.99) * 1e6, "µs");
  }

  // More than the daemon caches, so its memory is measured from here on with a full cache.
  void new_questions() {
    std::vector<std::string> calls;
    for (int reuse = 2; reuse < 300; ++reuse) {
      calls.push_back(fmt::format(R"({{"method":"org.copyplan.planner.Plan","parameters":{{"bytes":1048576,)"
                                  R"("memory":"any","reuse":{}{}}}}}{})",
                                  reuse, reuse % 2 == 0 ? R"(,"rows":1024,"pitch":4096)" : "", '\0'));
    }
    std::vector<double> times;
    time_round_trips(dial(daemon_.socket_path()), calls, plan_start, times);
    show("Plan of a new kind of question", quantile_of(times, 0.5) * 1e6, "µs");
  }

  // Every client has one call outstanding in each round. Returns plans a second.
  double drive(const std::vector<FileDescriptor>& clients, int rounds) {
    std::size_t sent = 0;
    const auto begin = Stopwatch::now();
    for (int round = 0; round < rounds; ++round) {
      for (const FileDescriptor& client : clients) send_all(client, calls_[sent++ % calls_.size()]);
      for (const FileDescriptor& client : clients) await_reply(client, plan_start);
    }
    return static_cast<double>(sent) / seconds_since(begin);
  }

  void many_clients() {
    std::vector<FileDescriptor> clients;
    clients.push_back(dial(daemon_.socket_path()));
    at_least("plans a second, one client", drive(clients, 50'000), "", 20'000);
    while (clients.size() < 1000) clients.push_back(dial(daemon_.socket_path()));
    drive(clients, 100);
    const double before = daemon_.resident_bytes();
    at_least("plans a second, 1,000 clients", drive(clients, 1000), "", 20'000);
    const double after = daemon_.resident_bytes();
    at_most("resident with 1,000 clients", after / 1e6, "MB", 20);
    // Less than a byte for every four requests: the allocator moves in steps of 128 KiB.
    at_most("growth over a million requests", (after - before) / 1e6, "MB", 0.25);
  }

  void idle() {
    std::this_thread::sleep_for(std::chrono::seconds{1});
    const Seconds before = daemon_.cpu_time();
    std::this_thread::sleep_for(std::chrono::seconds{5});
    at_most("CPU time in 5 idle seconds", (daemon_.cpu_time() - before).count() * 1e3, "ms", 1);
    at_most("resident when idle", daemon_.resident_bytes() / 1e6, "MB", 20);
  }

  std::array<int, 2> cores_ = two_cores();
  std::vector<std::string> calls_ = varied_calls();
  BenchDaemon daemon_;
  bool all_met_ = true;
};

}  // namespace
}  // namespace copyplan

int main(int argc, char** argv) {
  using namespace copyplan;
  setlinebuf(stdout);
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  try {
    confine(0, {two_cores()[0], two_cores()[1]});
    SocketBench bench{argc > 1 ? load_export(argv[1])
                               : std::vector{dense_profile("discrete"), dense_profile("opencl")}};
    return bench.run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_socket: %s\n", error.what());
    return 1;
  }
}
