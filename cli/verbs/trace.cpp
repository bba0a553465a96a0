#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>

#include <fmt/core.h>

#include "base/text.hpp"
#include "cli/launch/launch.hpp"
#include "cli/recording/recording.hpp"
#include "cli/render/output.hpp"
#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "trace/importers/builder.hpp"

namespace copyplan::cli {
namespace {

using intercept::record::Tables;

std::filesystem::path resolved_path(const std::string& path) {
  std::error_code error;
  const auto resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
  return error ? std::filesystem::path{path} : resolved;
}

// An errno, or zero.
int obstacle_to_writing(const std::string& path) {
  std::error_code absent;
  const auto status = std::filesystem::status(path, absent);
  if (is_directory(status)) return EISDIR;
  const std::string needed = exists(status) ? path : (resolved_path(path).parent_path() / ".").string();
  return access(needed.c_str(), W_OK) == 0 ? 0 : errno;
}

// Throws bad_input if the file could not be written. It changes nothing.
void check_output_file(const std::string& path) {
  if (const int error = obstacle_to_writing(path)) {
    throw Exception{Failure::bad_input,
                    fmt::format("cannot write {}: {}", in_quotes(path), std::strerror(error))};
  }
}

// They need not exist.
bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code absent;
  return std::filesystem::equivalent(one, other, absent) || resolved_path(one) == resolved_path(other);
}

// Call it before the work that would be lost.
void check_trace_outputs(const Arguments& arguments) {
  for (const std::string_view option : {"--output", "--html"})
    arguments.parse_each(option, [](std::string_view path) { check_output_file(std::string{path}); });
  if (arguments.has("--output") && arguments.has("--html") &&
      is_same_file(arguments.text("--output"), arguments.text("--html")))
    throw Exception{Failure::bad_input, "--output and --html name the same file"};
  for (const std::string& path : arguments.all("FILE")) {
    if (arguments.has("--html") && is_same_file(path, arguments.text("--html")))
      throw Exception{Failure::bad_input, fmt::format("--html: {} would be lost", in_quotes(path))};
  }
}

// Those that both verbs offer.
std::vector<Option> trace_report_options() {
  return {{"--device", "D", "Take the prices from this device's profile, and not the most similar one's."},
          {"--html", "FILE",
           "Also write a page with the findings, a timeline, and the copies over this device's curves."}};
}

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

int run_analyze(const Arguments& arguments) {
  const std::vector<std::string> paths = arguments.all("FILE");
  check_trace_outputs(arguments);
  // Going without prices is for a host that has none, and not for a mistyped option.
  if (arguments.has("--profile") || arguments.has("--socket") || arguments.has("--device")) {
    Source source{arguments};
    if (arguments.has("--device")) select_device(source.devices(), arguments.text("--device"));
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
