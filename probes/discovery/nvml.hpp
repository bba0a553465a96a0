#pragma once

#include <optional>
#include <string>

#include "probes/jobs.hpp"

namespace copyplan {

// What NVIDIA's management library says of a device, through either API. It opens no context.
class Nvml {
 public:
  // Never throws: without the library, or for another vendor's device, all answers are "unknown".
  explicit Nvml(const Device& device);

  std::optional<std::string> driver_version() const;
  std::optional<LinkState> link() const;
  Occupancy occupancy() const;

 private:
  struct Library;
  const Library* library_ = nullptr;
  void* handle_ = nullptr;
  std::string why_not_;
};

}  // namespace copyplan
