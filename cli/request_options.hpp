#pragma once

#include <string>
#include <vector>

#include "cli/verb.hpp"
#include "formats/request_fields.hpp"
#include "planner/model/device.hpp"

namespace copyplan::cli {

Option size_operand();
Option device_option(std::string_view help);

// The verb's own options, followed by those that describe a transfer.
std::vector<Option> with_request_options(std::vector<Option> own);

// Validated. Its size is 0 for a verb that takes none.
PlanRequest read_request(const Arguments& arguments);

// The request as options again, such as "4096 --direction d2h --reuse 4".
std::string spell_request(const PlanRequest& request);

}  // namespace copyplan::cli
