#include "cli/request_options.hpp"

#include <algorithm>
#include <limits>

#include <fmt/core.h>

#include "base/parse.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan::cli {

Option size_operand() {
  return {.name = "SIZE",
          .help =
              "The whole payload. 15MB and 15e6 are decimal; 15MiB and 15M are binary; '2560*1440*3' is "
              "arithmetic; 1x17x80x64 is a shape, and needs --dtype.",
          .required = true,
          .repeats = true};
}

Option device_option(std::string_view help) { return {"--device", "D", help}; }

std::vector<std::string_view> strategy_choices() {
  std::vector<std::string_view> names;
  for (const CatalogueEntry& entry : catalogue()) names.push_back(entry.name);
  return names;
}

std::vector<Option> with_request_options(std::vector<Option> own) {
  const std::vector<Option> shared{
      {"--dtype",
       "TYPE",
       "Sizes count elements of this type, such as float32 or uint8.",
       {"float64", "float32", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8"}},
      {"--direction", "DIR", "h2d (upload, the default), d2h (download) or roundtrip.",
       choices_of<Direction>()},
      device_option("Such as cuda:0, opencl:1, a UUID or a PCI address. By default the first CUDA GPU, else "
                    "the first OpenCL GPU, else any device."),
      {"--memory", "KIND",
       "What you have: pageable (ordinary memory, the default), fresh (never touched), file (mapped) or "
       "pinned. "
       "With any, you will allocate as told.",
       choices_of<Memory>()},
      {"--reuse", "N", "Transfers per buffer. By default 1."},
      {"--rows", "N", "The payload is a rectangle of N rows."},
      {"--pitch", "SIZE", "Bytes from one row's start to the next on the host."},
      {"--device-pitch", "SIZE", "The same on the device. By default the rows have no gaps there."},
      {"--pieces", "N", "The payload is N scattered pieces of equal size."},
      {"--gpu-passes", "X",
       "A kernel goes over the data X times, or below 1 over that share of it. Admits zero-copy and managed "
       "memory."},
      {"--cpu-passes", "X", "The CPU reads the result X times."},
      {"--compute", "TIME", "Kernel time that the copy may overlap, such as 5ms."},
      {"--threads", "N", "Use at most N CPU threads."},
      {"--pin-budget", "SIZE", "Pin at most this much memory."},
      {.name = "--exclude",
       .value = "STRATEGY",
       .help = "Never advise this, such as pageable/staged. Repeat it, or list several with commas.",
       .choices = strategy_choices(),
       .repeats = true},
      {"--goal", "GOAL", "Minimise time (the default) or cpu.", choices_of<Goal>()},
  };
  own.insert(own.end(), shared.begin(), shared.end());
  return own;
}

int parse_count_up_to(std::string_view text, int most) {
  const std::uint64_t count = parse_count(text);
  if (count > static_cast<std::uint64_t>(most)) {
    throw Exception{Failure::bad_input,
                    fmt::format("{} is more than {}", in_quotes(text), format_count(most))};
  }
  return static_cast<int>(count);
}

std::vector<Strategy> read_strategies(const Arguments& arguments, std::string_view name) {
  std::vector<Strategy> strategies;
  for (std::string_view list : arguments.all(name)) {
    while (!list.empty()) {
      const std::string_view word = list.substr(0, list.find(','));
      list.remove_prefix(std::min(list.size(), word.size() + 1));
      const Strategy strategy = parse_option(name, word, parse_strategy);
      if (std::count(strategies.begin(), strategies.end(), strategy) == 0) strategies.push_back(strategy);
    }
  }
  return strategies;
}

PlanRequest read_request(const Arguments& arguments) {
  const auto size = [](std::string_view text) { return parse_size(text); };
  const auto threads = [](std::string_view text) {
    return parse_count_up_to(text, std::numeric_limits<int>::max());
  };
  const auto memory = [](std::string_view text) { return parse_named<Memory>("kind of memory", text); };
  const auto goal = [](std::string_view text) { return parse_named<Goal>("goal", text); };

  arguments.parsed("--dtype", parse_dtype_bits);  // So that a wrong type is not blamed on the size.
  PlanRequest request{
      .bytes = arguments.has("SIZE") ? parse_size(arguments.text("SIZE"), arguments.text("--dtype")) : 0,
      .direction = arguments.parsed("--direction", parse_direction).value_or(Direction::h2d),
      .memory = arguments.parsed("--memory", memory).value_or(Memory::pageable),
      .reuse = arguments.parsed("--reuse", parse_count).value_or(1),
      .rows = arguments.parsed("--rows", parse_count),
      .pitch = arguments.parsed("--pitch", size),
      .device_pitch = arguments.parsed("--device-pitch", size),
      .pieces = arguments.parsed("--pieces", parse_count),
      .gpu_passes = arguments.parsed("--gpu-passes", parse_number),
      .cpu_passes = arguments.parsed("--cpu-passes", parse_number),
      .compute = arguments.parsed("--compute", parse_time),
      .threads = arguments.parsed("--threads", threads),
      .pin_budget = arguments.parsed("--pin-budget", parse_budget),
      .exclude = read_strategies(arguments, "--exclude"),
      .goal = arguments.parsed("--goal", goal).value_or(Goal::time),
  };
  if (arguments.has("SIZE")) {
    validate(request);
  } else {
    validate_without_size(request);
  }
  return request;
}

std::string spell_request(const PlanRequest& request) {
  std::string text = std::to_string(request.bytes);
  const auto add = [&text](std::string_view name, const auto& value) {
    text += fmt::format(" {} {}", name, value);
  };
  if (request.direction != Direction::h2d) add("--direction", name_of(request.direction));
  if (request.memory != Memory::pageable) add("--memory", name_of(request.memory));
  if (request.reuse != 1) add("--reuse", request.reuse);
  if (request.rows) add("--rows", *request.rows);
  if (request.pitch) add("--pitch", *request.pitch);
  if (request.device_pitch) add("--device-pitch", *request.device_pitch);
  if (request.pieces) add("--pieces", *request.pieces);
  if (request.gpu_passes) add("--gpu-passes", *request.gpu_passes);
  if (request.cpu_passes) add("--cpu-passes", *request.cpu_passes);
  if (request.compute) add("--compute", fmt::format("{:g}ms", request.compute->count() * 1e3));
  if (request.threads) add("--threads", *request.threads);
  if (request.pin_budget) add("--pin-budget", *request.pin_budget);
  for (const Strategy strategy : request.exclude) add("--exclude", name_of(strategy));
  if (request.goal != Goal::time) add("--goal", name_of(request.goal));
  return text;
}

}  // namespace copyplan::cli
