#pragma once

#include <span>
#include <vector>

#include "cli/source.hpp"
#include "cli/verb.hpp"
#include "health/finding.hpp"
#include "health/record.hpp"

// What doctor, report and metrics share.
namespace copyplan::cli {

// Every device. A database probes those that have no profile, but leaves a stale one as it is, to be
// reported. With a selector, it probes no other device.
std::vector<DeviceRecord> read_records(Source& source, std::string_view selector = {});

// The options that check_host reads.
std::vector<Option> check_options();

// The record that --device names. Null without that option.
const DeviceRecord* chosen_record(std::span<const DeviceRecord> records, const Arguments& arguments);

// Runs the checks, measuring the idle devices of this machine.
std::vector<Finding> check_host(Source& source, std::span<const DeviceRecord> records,
                                const Arguments& arguments);

}  // namespace copyplan::cli
