#include "intercept/reroute/options.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "base/parse.hpp"
#include "base/words.hpp"
#include "intercept/settings.hpp"

namespace copyplan::intercept {
namespace {

constexpr Bytes most_pinned = 128 * MiB;

std::optional<std::string_view> variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value && *value ? std::optional<std::string_view>{value} : std::nullopt;
}

}  // namespace

MoverOptions options_from_environment() {
  MoverOptions options{.pin_budget = most_pinned, .guest = true, .forced = settings().forced};
  if (const auto threads = variable("COPYPLAN_THREADS"))
    options.max_threads = static_cast<int>(std::min<std::uint64_t>(parse_count(*threads), INT_MAX));
  if (const auto budget = variable("COPYPLAN_PIN_BUDGET"))
    options.pin_budget = std::min(parse_budget(*budget), most_pinned);
  if (const auto goal = variable("COPYPLAN_GOAL")) options.goal = parse_named<Goal>("goal", *goal);
  return options;
}

}  // namespace copyplan::intercept
