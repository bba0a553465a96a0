#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/html/markup.hpp"
#include "service/health/finding.hpp"
#include "service/health/record.hpp"

namespace copyplan::report {

struct Contents {
  std::span<const DeviceRecord> records;
  std::span<const Finding> findings;
  std::string source;  // Such as "the daemon at /run/copyplan/copyplan.sock".
  std::string version;
  Timestamp made_at{};
  std::string host;  // Its name, if that is known.
};

// One HTML page that needs nothing else.
std::string html_page(const Contents& contents);

// A device's bandwidth against size in both directions, as an SVG file with a background of its own. Throws
// not_ready if the profile has no curve to draw.
std::string svg_plot(const std::shared_ptr<const ServedProfile>& served);

// The parts of the page, in tables.cpp.

// The findings of one device or, for an empty id, of the host.
std::vector<Finding> findings_of(std::span<const Finding> findings, std::string_view device_id);
Markup findings_list(std::span<const Finding> findings);

// The worst grade, with the tally.
Markup tally_badge(std::span<const Finding> findings);

Markup strategy_table(const Profile& profile);
Markup overlap_table(const Readings& readings);
Markup history_table(std::span<const HistoryEntry> history);

}  // namespace copyplan::report
