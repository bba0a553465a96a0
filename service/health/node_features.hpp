#pragma once

#include <span>
#include <string>

#include "service/health/finding.hpp"
#include "service/health/record.hpp"

namespace copyplan {

// The nearest step of 1, 3, 6, 12, 25, 50, 100, 200, 400 and 800 GB/s. Sixteen lanes of each PCIe generation
// reach one of them, so a sound card lies far from a border and its class does not change with noise.
int bandwidth_class(double bytes_per_second);

// The lines of a feature file for Kubernetes' node-feature-discovery: each GPU's class and health, and the
// worst of them. No text of a driver's is in it, so every label is valid.
std::string node_features(std::span<const DeviceRecord> records, std::span<const Finding> findings);

}  // namespace copyplan
