#pragma once

#include <span>
#include <vector>

#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "service/health/finding.hpp"
#include "service/health/record.hpp"

// What doctor, report and metrics share.
namespace copyplan::cli {

// Every device. A database probes those that have no profile, but leaves a stale one as it is, to be
// reported. With a selector, it probes no other device.
std::vector<DeviceRecord> read_records(Source& source, std::string_view selector = {});

// The options that check_host reads.
std::vector<Option> check_options();

// What the node must have.
struct Requirements {
  std::optional<int> gpus;
  std::optional<double> min_bytes_per_second;
  std::vector<Profile> reference;
  bool any() const { return gpus || min_bytes_per_second || !reference.empty(); }
};

// From doctor's options, else from a daemon's configuration.
Requirements read_requirements(Source& source, const Arguments& arguments);

// The record that --device names. Null without that option.
const DeviceRecord* chosen_record(std::span<const DeviceRecord> records, const Arguments& arguments);

// Runs the checks, measuring the idle devices of this machine.
std::vector<Finding> check_host(Source& source, std::span<const DeviceRecord> records,
                                const Arguments& arguments, const Requirements& required);

}  // namespace copyplan::cli
