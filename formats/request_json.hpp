#pragma once

#include <string>

#include "formats/json.hpp"
#include "planner/model/request.hpp"

namespace copyplan {

// A request and the device that it is about.
struct DeviceRequest {
  PlanRequest request;
  std::string device;  // For select_device; empty for the default.
};

enum class SizeIs { required, optional };

// Keys: bytes, dtype, direction, device, memory, reuse, rows, pitch, device_pitch, pieces, gpu_passes,
// cpu_passes, compute, threads, pin_budget, exclude, goal. A size is a number of bytes or any text that
// parse_size reads; compute is a number of seconds or text with a unit; null means absent. Unknown keys and
// wrong types are refused by name, and the request is validated. Where the size is optional and absent, it is
// 0.
DeviceRequest question_from_json(const Json& json, SizeIs size = SizeIs::required);

// Always bytes (unless 0), direction, memory and reuse; the rest where they are set.
Json request_to_json(const PlanRequest& request);

}  // namespace copyplan
