#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <optional>

#include <fmt/core.h>

#include "cli/launch/launch.hpp"
#include "cli/recording/recording.hpp"
#include "cli/render/output.hpp"
#include "cli/trace_report.hpp"
#include "cli/verb.hpp"

namespace copyplan::cli {
namespace {

using intercept::record::Tables;

// Later arguments may be secrets or data, and a recording is passed around.
std::string command_title(const Command& command) {
  std::string title = std::filesystem::path{command.front()}.filename();
  if (command.size() > 2 && command[1] == "-m") return fmt::format("{} -m {}", title, command[2]);
  if (std::error_code ignored; command.size() > 1 && std::filesystem::is_regular_file(command[1], ignored))
    title += ' ' + std::filesystem::path{command[1]}.filename().string();
  return title;
}

std::optional<std::string> note_on(ProgramExit ending) {
  if (WIFSIGNALED(ending.status)) {
    const char* const name = sigabbrev_np(WTERMSIG(ending.status));
    return fmt::format("The program was ended by {}. This is what it did until then.",
                       name ? fmt::format("SIG{}", name) : "a signal");
  }
  if (WEXITSTATUS(ending.status) == 0) return {};
  return fmt::format("The program ended with status {}.", WEXITSTATUS(ending.status));
}

int trace_program(const Arguments& arguments) {
  const Command command = arguments.all("PROGRAM");
  check_trace_outputs(arguments);
  std::optional<SharedFile> file{std::in_place, "copyplan-trace", sizeof(Tables)};
  auto& tables = *static_cast<Tables*>(file->data());
  tables.size = sizeof(Tables);
  const auto outer =
      std::static_pointer_cast<Tables>(enclosing_file(intercept::record::tables_variable, sizeof(Tables)));
  tables.hash = arguments.has("--hash") || (outer && outer->hash);
  std::vector<std::string> outputs;
  for (const char* const option : {"--output", "--html"}) {
    if (arguments.has(option)) outputs.push_back(arguments.text(option));
  }

  const intercept::record::Nanoseconds start = intercept::record::now();
  // Our own environment stays as it is, for the programs that the report needs.
  const ProgramExit ending = supervise(
      command,
      [&] {
        set_variable(intercept::record::tables_variable, file->path());
        preload_into(command.front(), "libcopyplan-record.so");
      },
      outputs);
  const intercept::record::Nanoseconds end = intercept::record::now();
  if (!ending.started) return propagate_exit(ending);
  if (outer) merge_tables(tables, *outer);

  bool failed = false;
  try {
    trace::Trace trace = read_tables(tables, start, end);
    file.reset();
    trace.title = command_title(command);
    if (const auto note = note_on(ending)) trace.notes.insert(trace.notes.begin(), *note);
    report_trace(trace, arguments, ReportTo::standard_error, allow_interrupts);
  } catch (const std::exception& error) {
    print_notice(error.what());
    failed = true;
  }
  const int code = propagate_exit(ending);
  return failed && code == 0 ? static_cast<int>(Failure::failed) : code;
}

}  // namespace

Verb trace_verb() {
  std::vector<Option> options{
      {.name = "PROGRAM",
       .help = "The program, and then its arguments.",
       .required = true,
       .repeats = true,
       .is_command = true},
      {.name = "--output", .value = "FILE", .help = "Keep the recording, for `analyze`.", .short_name = "-o"},
      {"--hash", "", "Also look for the same bytes moved twice. This reads them all, which takes time."}};
  for (Option& shared : trace_report_options()) options.push_back(std::move(shared));
  return {
      .name = "trace",
      .summary = "Run any program as it is, and say what its copies cost",
      .description =
          "Records the CUDA and OpenCL copies of an unmodified program and its children. When it has ended, "
          "even by a crash or Ctrl-C, says on stderr which copies cost it time, at which line, why, and what "
          "would fix them. Input, output, signals and the exit code are the program's; the code is 126 if it "
          "cannot be run, and 127 if it is not found.",
      .options = std::move(options),
      .examples = {{"Find a script's slow copies", "copyplan trace -- python serve.py"},
                   {"Keep the recording, and look for duplicates too",
                    "copyplan trace -o train.trace --hash -- torchrun train.py"}},
      .run = trace_program,
  };
}

}  // namespace copyplan::cli
