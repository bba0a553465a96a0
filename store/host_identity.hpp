#pragma once

#include <optional>
#include <string>

namespace copyplan {

// Tells apart those who may share a database and yet have different devices. A program and the command that
// it starts have the same identity. It loads no driver, and opens no device.
struct HostIdentity {
  std::string host;        // A digest of its name.
  std::string visibility;  // Of the device nodes that may be opened, and the variables that choose devices.
  std::optional<std::string>
      cuda_visible_devices;    // Not part of `visibility`, since we can apply it ourselves.
  std::string opencl_vendors;  // The loader's folder.

  // Reads the environment, so it is not for a thread that the program does not know of.
  static HostIdentity current();

  // Changes with what is in a fingerprint: drivers, links, CPU and kernel. A mere reboot leaves it alone.
  std::string drivers() const;
};

// Changes when a discovery might find something else: after a boot, or with other devices, drivers, driver
// variables or worker. It loads no driver, opens no device, and takes about a millisecond.
std::string host_stamp(const std::string& worker);

}  // namespace copyplan
