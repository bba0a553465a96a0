#include <exception>

#include "cli/render/output.hpp"
#include "cli/verb.hpp"

int main(int argc, char** argv) {
  using namespace copyplan;
  try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    const cli::CommandLine line = cli::parse_command_line(words);
    cli::print_verbatim(line.reply);
    const int code = line.reply.empty() ? line.verb->run(line.arguments) : 0;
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
