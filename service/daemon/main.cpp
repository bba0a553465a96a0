#include <getopt.h>
#include <malloc.h>

#include <array>
#include <cstdio>

#include "base/error.hpp"
#include "service/daemon/daemon.hpp"
#include "service/daemon/log.hpp"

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
  return static_cast<int>(copyplan::Failure::bad_input);
}

}  // namespace

int main(int argc, char** argv) {
  using namespace copyplan;
  DaemonOptions options;
  for (int flag = 0; (flag = getopt_long(argc, argv, "h", flags.data(), nullptr)) != -1;) {
    switch (flag) {
      case 'c':
        options.config = optarg;
        break;
      case 's':
        options.socket = optarg;
        break;
      case 'd':
        options.database = optarg;
        break;
      case 'v':
        std::puts("copypland " COPYPLAN_VERSION);
        return 0;
      case 'h':
        std::fputs(usage, stdout);
        return 0;
      default:
        return bad_usage();
    }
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
