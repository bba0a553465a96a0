#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/field.hpp"
#include "formats/json.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

class MemberWriter;

// A member of PlanRequest other than its size, as JSON, the command line and the protocol know it.
struct RequestField {
  std::string_view key;           // "pin_budget", whose option is --pin-budget.
  std::string_view placeholder;   // For its value in the help, such as "SIZE".
  std::string_view varlink_type;  // That of a list starts with "[]".
  std::string_view help;
  std::vector<std::string_view> (*choices)();  // Empty unless the value is one of a few words.

  void (*parse)(std::string_view text, PlanRequest& request);  // Adds to a list.
  void (*read)(const Field& field, PlanRequest& request);
  void (*write)(MemberWriter& out, std::string_view key, const PlanRequest& request);
  std::vector<std::string> (*spell)(const PlanRequest& request);  // For parse. Empty for the default.
};

std::span<const RequestField> request_fields();

template <Named Enum>
std::vector<std::string_view> choices_of() {
  constexpr auto names = names_of(Enum{});
  return {names.begin(), names.end()};
}
std::vector<std::string_view> strategy_choices();

// Adds those of a list with commas that are not there yet.
void add_strategies(std::string_view list, std::vector<Strategy>& strategies);

// Throws bad_input unless the text is a whole number from 1 to `most`.
int parse_count_up_to(std::string_view text, int most);

// A request and the device that it is about.
struct DeviceRequest {
  PlanRequest request;
  std::string device;  // For select_device; empty for the default.
};

enum class SizeIs { required, optional };

// Keys: bytes, dtype, device, and those of request_fields(). A size is a number of bytes or any text that
// parse_size reads; a time is a number of seconds or text with a unit; null means absent. Unknown keys and
// wrong types are refused by name, and the request is validated. An optional size that is absent is 0.
DeviceRequest question_from_json(const Json& json, SizeIs size = SizeIs::required);

// Always bytes (unless 0), direction, memory and reuse; the rest where they are set.
Json request_to_json(const PlanRequest& request);

}  // namespace copyplan
