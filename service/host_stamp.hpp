#pragma once

#include <string>

namespace copyplan {

// Changes when a discovery might find something else: after a boot, or with other devices, drivers, driver
// variables or worker. It loads no driver, opens no device, and takes about a millisecond.
std::string host_stamp(const std::string& worker);

}  // namespace copyplan
