#include "cli/render/status_text.hpp"
#include "cli/verb.hpp"

namespace copyplan::cli {
namespace {

int run_status(const Arguments& arguments) {
  Source source{arguments};
  print_status(source.service().status(), source, arguments.json());
  return 0;
}

}  // namespace

Verb status_verb() {
  return {
      .name = "status",
      .summary = "The state of the service and of each profile",
      .description =
          "Shows what the service is doing about each device and why, such as waiting for another "
          "process to leave it, and how old each profile is. It probes nothing, and judges nothing: for "
          "a health check, use doctor.",
      .examples = {{"The system's daemon, or else your own database", "copyplan status"},
                   {"A daemon that must be there",
                    "copyplan status --socket /run/copyplan/copyplan.sock --json"}},
      .run = run_status,
  };
}

}  // namespace copyplan::cli
