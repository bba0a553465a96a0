#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/html/markup.hpp"
#include "trace/findings.hpp"

namespace copyplan::report {

struct TraceContents {
  const trace::Trace& trace;
  const trace::Analysis& analysis;
  const trace::Profiles& profiles;
  std::string_view version;
};

// One HTML page that needs nothing else.
std::string trace_page(const TraceContents& contents);

inline constexpr std::size_t most_findings_on_page = 30;

// Its sections. Each is empty if it has nothing to show.
Markup timeline_section(const trace::Trace& trace, std::span<const trace::Finding> findings);
Markup points_section(const TraceContents& contents);

// Empty if it is not known.
std::string_view memory_word(trace::HostMemory memory);

}  // namespace copyplan::report
