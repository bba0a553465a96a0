#pragma once

#include "copyplan.h"
#include "formats/request_json.hpp"

// The two forms of a request that the C interface takes. Both come out validated.
namespace copyplan::client {

DeviceRequest read_request(const copyplan_request* given, SizeIs size);
DeviceRequest read_request(const char* json, SizeIs size);

}  // namespace copyplan::client
