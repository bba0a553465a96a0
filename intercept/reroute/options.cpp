#include "intercept/reroute/options.hpp"

#include <charconv>
#include <cstdlib>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "intercept/settings.hpp"

namespace copyplan::intercept {
namespace {

constexpr Bytes most_pinned = 128 * MiB;

std::optional<std::string_view> variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value && *value ? std::optional<std::string_view>{value} : std::nullopt;
}

int parse_threads(std::string_view text) {
  int threads = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, threads).ptr != end || threads < 1)
    throw Exception{Failure::bad_input, "COPYPLAN_THREADS is not a count"};
  return threads;
}

}  // namespace

MoverOptions options_from_environment() {
  MoverOptions options{.pin_budget = most_pinned, .guest = true, .forced = settings().forced};
  if (const auto threads = variable("COPYPLAN_THREADS")) options.max_threads = parse_threads(*threads);
  if (const auto budget = variable("COPYPLAN_PIN_BUDGET"))
    options.pin_budget = *budget == "0" ? 0 : std::min(parse_size(*budget), most_pinned);
  const std::string_view goal = variable("COPYPLAN_GOAL").value_or("time");
  if (goal != "time" && goal != "cpu") throw Exception{Failure::bad_input, "COPYPLAN_GOAL is not a goal"};
  options.goal = goal == "cpu" ? Goal::cpu : Goal::time;
  return options;
}

}  // namespace copyplan::intercept
