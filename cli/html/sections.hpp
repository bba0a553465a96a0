#pragma once

#include <span>
#include <string_view>

#include "cli/html/markup.hpp"
#include "service/health/finding.hpp"
#include "service/health/record.hpp"

// The parts of the page.
namespace copyplan::report {

Markup device_section(const DeviceRecord& record, std::span<const Finding> findings, std::size_t number);

// Those of one device or, for an empty id, of the host.
std::vector<Finding> findings_of(std::span<const Finding> findings, std::string_view device_id);
Markup findings_list(std::span<const Finding> findings);

// The worst grade, with the tally.
Markup tally_badge(std::span<const Finding> findings);

Markup strategy_table(const Profile& profile);
Markup overlap_table(const Readings& readings);
Markup history_table(std::span<const HistoryEntry> history);

}  // namespace copyplan::report
