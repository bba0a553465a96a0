#pragma once

#include "service/health/checks.hpp"

// The checks of what an admin says that a node must have.
namespace copyplan {

// The devices that stand for a node: one for each GPU, or all of them on a node that has no GPU.
std::vector<Device> judged_devices(std::span<const Device> devices);

Finding check_gpu_count(std::span<const Device> devices, int expected);
Finding check_min_bandwidth(const CheckedDevice& subject, double least_bytes_per_second);

// Whether the node has as many of each model as the reference.
Finding check_reference_models(std::span<const Device> devices, std::span<const Profile> reference);

// Unset if the reference has no device of its model.
std::optional<Finding> check_reference(const CheckedDevice& subject, std::span<const Profile> reference);

// Whether it says that an expectation could not be judged.
inline bool leaves_expectation_open(const Finding& finding) {
  return finding.grade == Grade::unknown &&
         (finding.check == Check::min_bandwidth || finding.check == Check::reference);
}

}  // namespace copyplan
