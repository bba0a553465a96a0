#pragma once

#include <string>
#include <vector>

#include "cli/verb.hpp"
#include "planner/model/device.hpp"
#include "planner/model/request.hpp"

namespace copyplan::cli {

Option size_operand();
Option device_option(std::string_view help);

// The verb's own options, followed by those that describe a transfer.
std::vector<Option> with_request_options(std::vector<Option> own);

// Validated. Its size is 0 for a verb that takes none.
PlanRequest read_request(const Arguments& arguments);

// The strategies of an option that repeats and takes lists with commas.
std::vector<Strategy> read_strategies(const Arguments& arguments, std::string_view name);

// The request as options again, such as "4096 --direction d2h --reuse 4".
std::string spell_request(const PlanRequest& request);

template <Named Enum>
std::vector<std::string_view> choices_of() {
  constexpr auto names = names_of(Enum{});
  return {names.begin(), names.end()};
}
std::vector<std::string_view> strategy_choices();

// Throws bad_input unless the text is a whole number from 1 to `most`.
int parse_count_up_to(std::string_view text, int most);

}  // namespace copyplan::cli
