#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/launch/launch.hpp"
#include "cli/output_file.hpp"
#include "cli/recording/recording.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "trace/importers/builder.hpp"

namespace copyplan::cli {
namespace {

using intercept::record::Tables;

// Checks the files of --output and --html, and returns their paths.
std::vector<std::string> check_trace_outputs(const Arguments& arguments,
                                             const std::vector<std::string>& in_use) {
  std::vector<std::string> paths;
  const OutputFile recording{"--output", arguments.text("--output"), OutputFormat::recording};
  const OutputFile page{"--html", arguments.text("--html"), OutputFormat::html};
  for (const auto& [option, file] : {std::pair{"--output", &recording}, std::pair{"--html", &page}}) {
    if (!arguments.has(option)) continue;
    file->check(in_use);
    paths.push_back(file->path());
  }
  if (paths.size() == 2 && recording.is_same_as(page))
    throw Exception{Failure::bad_input, "--output and --html name the same file"};
  return paths;
}

// Whatever the program may read or write: its words, the values in --name=value, and its standard streams.
std::vector<std::string> files_of(const Command& command) {
  std::vector<std::string> paths{"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (const std::string& word : command) {
    paths.push_back(word);
    if (const auto equals = word.find('='); equals != std::string::npos)
      paths.push_back(word.substr(equals + 1));
  }
  return paths;
}

// Those that both verbs offer.
std::vector<Option> trace_report_options() {
  return {{"--device", "D", "Take the prices from this device's profile, and not the most similar one's."},
          {"--html", "FILE",
           "Also write a page with the findings, a timeline, and the copies over this device's curves."}};
}

// Arguments may be secrets or data, and a recording is passed around. Only for Python is it certain which
// word is not an argument but the program's own script or module.
std::string command_title(const Command& command) {
  std::string title = std::filesystem::path{command.front()}.filename();
  const bool is_python =
      title.starts_with("python") && title.find_first_not_of("0123456789.t", 6) == std::string::npos;
  if (!is_python || command.size() < 2) return title;
  if (command.size() > 2 && command[1] == "-m") return fmt::format("{} -m {}", title, command[2]);
  if (std::error_code ignored; std::filesystem::is_regular_file(command[1], ignored))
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
  const std::vector<std::string> outputs = check_trace_outputs(arguments, files_of(command));
  std::optional<SharedFile> file{std::in_place, "copyplan-trace", sizeof(Tables)};
  auto& tables = *static_cast<Tables*>(file->data());
  tables.size = sizeof(Tables);
  const auto outer =
      std::static_pointer_cast<Tables>(enclosing_file(intercept::record::tables_variable, sizeof(Tables)));
  tables.hash = arguments.has("--hash") || (outer && outer->hash);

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

int run_analyze(const Arguments& arguments) {
  const std::vector<std::string> paths = arguments.all("FILE");
  check_trace_outputs(arguments, paths);
  // Going without prices is for a host that has none, and not for a mistyped option.
  if (arguments.has("--profile") || arguments.has("--socket") || arguments.has("--device")) {
    Source source{arguments};
    const std::string device = arguments.text("--device");
    if (!device.empty() && !source.absent(device)) select_device(source.devices(), device);
  }

  std::vector<trace::Trace> traces;
  traces.reserve(paths.size());
  for (const std::string& path : paths) traces.push_back(trace::read_trace_file(path));
  report_trace(trace::merge(traces), arguments, ReportTo::standard_output);
  return 0;
}

}  // namespace

Verb trace_verb() {
  std::vector<Option> options{
      {.name = "PROGRAM",
       .help = "The program, and then its arguments.",
       .required = true,
       .repeats = true,
       .is_command = true},
      {.name = "--output",
       .value = "FILE",
       .help = "Keep the recording, for `analyze`. With -, it goes to standard output.",
       .short_name = "-o"},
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

Verb analyze_verb() {
  std::vector<Option> options = trace_report_options();
  options.insert(options.begin(), {.name = "FILE",
                                   .help = "A recording, a PyTorch profile or an Nsight Systems export. "
                                           "Several make one report, as the ranks of one job.",
                                   .required = true,
                                   .repeats = true});
  return {
      .name = "analyze",
      .summary = "Find the slow copies in a recording or a profiler's file",
      .description =
          "Says which copies cost a program time, where, why, and what would fix it. It reads what "
          "`copyplan trace -o` kept, a PyTorch profile (JSON, gzipped or not), or what `nsys export --type "
          "sqlite` wrote. The prices come from the profile of the most similar device. Without one, it "
          "gives the totals and causes alone.",
      .options = options,
      .examples = {{"A PyTorch profile", "copyplan analyze step.pt.trace.json.gz"},
                   {"A recording from a node, at that node's prices",
                    "copyplan analyze serve.trace --profile node7.json"},
                   {"All ranks of a job, as JSON", "copyplan analyze rank0.json rank1.json --json"}},
      .run = run_analyze};
}

}  // namespace copyplan::cli
