#include <getopt.h>
#include <malloc.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "ipc/paths.hpp"
#include "ipc/remote.hpp"
#include "ipc/server.hpp"
#include "service/daemon/deletion_watch.hpp"
#include "service/daemon/log.hpp"
#include "service/daemon/planner_socket.hpp"
#include "service/daemon/protocol/metrics_protocol.hpp"
#include "service/daemon/public_files.hpp"
#include "service/daemon/systemd.hpp"

namespace copyplan {
namespace {

constexpr const char* usage = R"(Usage: copypland [--config FILE] [--socket PATH] [--db FILE]

Measures how this host moves bytes to and from its GPUs, and answers on a Varlink socket.
It runs in the foreground and logs to standard error. SIGHUP reloads; SIGTERM stops.

  --config FILE  Settings. Default: /etc/copyplan/copyplan.yaml, if it exists.
  --socket PATH  Where to listen. Default: /run/copyplan/copyplan.sock.
  --db FILE      Where to keep profiles. Default: /var/lib/copyplan/copyplan.db.
  --version      Print the version.
  --help         Print this.

Example, without root:
  copypland --socket "$XDG_RUNTIME_DIR/copyplan.sock" --db ~/copyplan.db &
  copyplan --socket "$XDG_RUNTIME_DIR/copyplan.sock" wait
)";

constexpr std::array<option, 6> flags{{{"config", required_argument, nullptr, 'c'},
                                       {"socket", required_argument, nullptr, 's'},
                                       {"db", required_argument, nullptr, 'd'},
                                       {"version", no_argument, nullptr, 'v'},
                                       {"help", no_argument, nullptr, 'h'},
                                       {}}};

int bad_usage() {
  std::fputs("Try: copypland --help\n", stderr);
  return static_cast<int>(Failure::bad_input);
}

// The command line. Its paths override the configuration's.
struct DaemonOptions {
  std::optional<std::string> config;
  std::optional<std::string> socket;
  std::optional<std::string> database;
};

// For the feature file's renewal, and for what could not be made again at once.
constexpr Seconds file_check_interval{60};

Settings read_settings(const DaemonOptions& options) {
  Settings settings;
  if (options.config || access(system_config_path, F_OK) == 0 || errno != ENOENT) {
    settings = load_settings(options.config.value_or(system_config_path));
  }
  settings.socket = options.socket.value_or(settings.socket);
  settings.database = options.database.value_or(settings.database);
  return settings;
}

// Before any thread starts, so that all of them leave these signals to the descriptor.
FileDescriptor catch_signals() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then just a full disk.
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return FileDescriptor{signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
}

// Nothing is lost by leaving abruptly, so a stuck disk or driver need not hold up a stop.
void exit_soon_regardless() {
  std::signal(SIGALRM, [](int /*number*/) { _exit(0); });
  const itimerval soon{.it_value = {1, 700'000}};
  setitimer(ITIMER_REAL, &soon, nullptr);
}

class Daemon {
 public:
  Daemon(const DaemonOptions& options, Settings settings, AccessRules rules, PlannerSocket& socket)
      : options_{options},
        socket_{socket},
        settings_{std::move(settings)},
        supervisor_{settings_, [this] { server_.post([this] { overview_changed(); }); }},
        planner_{server_, supervisor_, queue_, std::move(rules)},
        metrics_{server_, supervisor_, queue_, planner_},
        planner_listener_{socket_.serve(server_, planner_)} {
    listen_for_metrics(settings_.metrics);
  }

  // The threads go first, since their work refers to all the rest.
  ~Daemon() {
    supervisor_.stop();
    queue_.stop();
  }

  void run(FileDescriptor signals) {
    const auto signalled = server_.when_readable(std::move(signals), [this](int file) { on_signal(file); });
    Server::Registration watchdog;
    if (const auto period = systemd::watchdog_period()) {
      watchdog = server_.every(*period / 2, [] { systemd::notify("WATCHDOG=1"); });
    }
    const auto file_check = server_.every(file_check_interval, [this] { maintain_files(); });
    supervisor_.start();
    systemd::notify("READY=1");
    server_.run();
  }

 private:
  void overview_changed() {
    planner_.overview_changed();
    const std::string line = status_line(supervisor_.overview()->status);
    if (std::exchange(status_line_, line) != line) systemd::notify("STATUS=" + line);
    maintain_files();
  }

  // A deleted socket turns clients away, and a deleted lock lets a second daemon in.
  void maintain_files() {
    if (socket_.rebind_if_lost()) planner_listener_ = socket_.serve(server_, planner_);
    deletions_.watch_folder_of(socket_.path());
    if (files_queued_.exchange(true)) return;
    // On the queue, since a disk may hang.
    queue_.add(0, [this] {
      files_queued_ = false;
      supervisor_.restore_lost_files();
      const Settings settings = supervisor_.settings();
      deletions_.watch_folder_of(settings.database);
      publish_limits(settings);
      server_.post([this, problem = feature_file_.update(settings)] {
        if (planner_.set_notice(Notice::feature_file, problem) && !problem.empty())
          log_line(Severity::error, problem);
      });
    });
  }

  // If the file cannot be written, callers stage nothing until they have a profile.
  void publish_limits(const Settings& settings) {
    const auto overview = supervisor_.overview();
    // Until the devices are known, the limits of the last run stand.
    if (overview->status.discovering) return;
    PublishedLimits limits;
    for (const ApiTraits& each : apis)
      limits[std::string{name_of(each.api)}] =
          settings_for(settings, {.api = each.api, .ordinal = -1}).policy;
    for (const Device& device : overview->devices) limits[device.id] = settings_for(settings, device).policy;
    const std::string path = limits_path(socket_.path());
    if (limits == published_limits_ && access(path.c_str(), F_OK) == 0) return;
    if (replace_public_file(path, limits_to_text(limits)) == 0) published_limits_ = std::move(limits);
  }

  void on_signal(int file) {
    signalfd_siginfo info{};
    if (read(file, &info, sizeof info) != sizeof info) return;
    if (info.ssi_signo == SIGHUP) return reload();
    exit_soon_regardless();
    systemd::notify("STOPPING=1");
    log_line(Severity::info, "stopping");
    server_.stop();
  }

  void reload() {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    systemd::notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now / std::chrono::microseconds{1}));
    try {
      Settings fresh = read_settings(options_);
      AccessRules rules = access_rules(fresh);
      if (fresh.metrics != settings_.metrics) move_metrics(fresh.metrics);
      const bool moved = fresh.socket != settings_.socket || fresh.database != settings_.database;
      fresh.socket = settings_.socket;
      fresh.database = settings_.database;
      settings_ = std::move(fresh);
      planner_.set_rules(std::move(rules));
      queue_.add(0, [this, moved, settings = settings_] {
        supervisor_.configure(settings);
        server_.post([this, moved] {
          reloaded(moved ? "reloaded, but a new socket or database takes a restart" : "");
        });
      });
    } catch (const Exception& error) {
      reloaded(fmt::format("the reload was refused, and the old settings stay: {}", error.what()));
    }
  }

  void reloaded(const std::string& notice) {
    planner_.set_notice(Notice::reload, notice);
    log_line(notice.empty() ? Severity::info : Severity::error,
             notice.empty() ? "reloaded the configuration" : notice);
    systemd::notify("READY=1");
  }

  void listen_for_metrics(const std::optional<MetricsListener>& where) {
    // First, as the new address may overlap the old.
    metrics_listener_.reset();
    if (where) metrics_listener_ = server_.listen(listen_on_tcp(where->address, where->port), metrics_);
  }

  void move_metrics(const std::optional<MetricsListener>& where) {
    try {
      listen_for_metrics(where);
    } catch (const Exception&) {
      listen_for_metrics(settings_.metrics);
      throw;
    }
  }

  const DaemonOptions& options_;
  PlannerSocket& socket_;
  Settings settings_;
  Server server_;
  Supervisor supervisor_;
  FeatureFile feature_file_{supervisor_};  // The queue's alone.
  PublishedLimits published_limits_;       // Likewise.
  DeletionWatch deletions_{server_, [this] { maintain_files(); }};
  std::atomic<bool> files_queued_ = false;
  WorkQueue queue_;
  PlannerProtocol planner_;
  MetricsProtocol metrics_;
  Server::Registration planner_listener_;
  Server::Registration metrics_listener_;
  std::string status_line_;
};

// Serves until SIGTERM or SIGINT. Throws if it cannot start.
void run_daemon(const DaemonOptions& options) {
  FileDescriptor signals = catch_signals();
  const Settings settings = read_settings(options);
  AccessRules rules = access_rules(settings);
  PlannerSocket socket{settings.socket};
  Daemon daemon{options, settings, std::move(rules), socket};
  log_line(Severity::info,
           fmt::format("copypland {} is listening on {}", COPYPLAN_VERSION,
                       socket.activated() ? "the socket that it was given" : settings.socket));
  daemon.run(std::move(signals));
}

}  // namespace
}  // namespace copyplan

int main(int argc, char** argv) {
  using namespace copyplan;
  DaemonOptions options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags.data(), nullptr)) != -1;) {
    if (flag == 'v' || flag == 'h') {
      std::fputs(flag == 'v' ? "copypland " COPYPLAN_VERSION "\n" : usage, stdout);
      return 0;
    }
    if (flag == '?') return bad_usage();
    if (flag == 'c') options.config = optarg;
    if (flag == 's') options.socket = optarg;
    if (flag == 'd') options.database = optarg;
  }
  if (optind < argc) {
    std::fprintf(stderr, "copypland: unexpected argument '%s'\n", argv[optind]);
    return bad_usage();
  }
  mallopt(M_ARENA_MAX, 1);  // Only the main arena is ever trimmed in full.
  try {
    run_daemon(options);
    return 0;
  } catch (const Exception& error) {
    log_line(Severity::error, error.what());
    return static_cast<int>(error.failure());
  } catch (const std::exception& error) {
    log_line(Severity::error, error.what());
    return static_cast<int>(Failure::failed);
  }
}
