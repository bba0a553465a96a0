#pragma once

#include <string>
#include <vector>

#include "formats/json.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

// A request and the device that it is about.
struct DeviceRequest {
  PlanRequest request;
  std::string device;              // For select_device; empty for the default.
  std::vector<std::string> notes;  // On how its words were read, for the plan to repeat.
};

enum class SizeIs { required, optional };

// Keys: bytes, dtype, device, and those of request_fields(). A size is a number of bytes or any text that
// parse_size reads; a time is a number of seconds or text with a unit; null means absent. Unknown keys and
// wrong types are refused by name, and the request is validated. An optional size that is absent is 0.
DeviceRequest question_from_json(const Json& json, SizeIs size = SizeIs::required);

// Always bytes (unless 0), direction, memory and reuse; the rest where they are set.
Json request_to_json(const PlanRequest& request);

}  // namespace copyplan
