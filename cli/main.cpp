#include <exception>

#include "cli/command_line.hpp"
#include "cli/help.hpp"
#include "cli/render/output.hpp"

namespace copyplan::cli {
namespace {

int dispatch(const CommandLine& line) {
  if (line.arguments.has("--version")) {
    print_line("copyplan " COPYPLAN_CLI_VERSION);
  } else if (line.verb == nullptr) {
    print_overview();
  } else if (line.arguments.has("--help")) {
    print_help(*line.verb);
  } else {
    return line.verb->run(line.arguments);
  }
  return 0;
}

}  // namespace
}  // namespace copyplan::cli

int main(int argc, char** argv) {
  using namespace copyplan;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const int code = cli::dispatch(cli::parse_command_line(words));
    cli::finish_output();
    return code;
  } catch (const Exception& error) {
    cli::print_notice(error.what());
    return static_cast<int>(error.failure());
  } catch (const std::exception& error) {
    cli::print_notice(error.what());
    return static_cast<int>(Failure::failed);
  }
}
