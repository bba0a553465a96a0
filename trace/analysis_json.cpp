#include "trace/analysis_json.hpp"

#include "formats/members.hpp"

namespace copyplan::trace {

void members(MemberWriter& out, const Totals& totals) {
  out.member("calls", totals.calls);
  out.member("bytes", totals.bytes);
  out.member("seconds", totals.time);
}

struct PlacedFinding {
  const Finding& finding;
  const Site& site;
};

void members(MemberWriter& out, const PlacedFinding& placed) {
  const Finding& finding = placed.finding;
  out.member("cause", finding.cause);
  out.member("where", finding.where);
  out.member("file", placed.site.file);
  out.member("line", placed.site.line);
  out.member("direction", finding.direction);
  out.member("calls", finding.calls);
  out.member("bytes", finding.bytes);
  out.member("seconds", finding.time);
  out.member("saving_seconds", finding.saving);
  out.member("fixed_by_run", finding.fixed_by_run);
  out.member("what", finding.what);
  out.member("fix", finding.fix);
}

std::string analysis_json(const Trace& trace, const Analysis& analysis) {
  std::vector<PlacedFinding> findings;
  findings.reserve(analysis.findings.size());
  for (const Finding& finding : analysis.findings) findings.push_back({finding, trace.sites[finding.site]});
  MemberWriter out;
  out.member("title", trace.title);
  out.member("wall_seconds", trace.wall);
  out.member("recoverable_seconds", analysis.recoverable);
  out.member("totals", Json{{"h2d", json_of(analysis.uploads)}, {"d2h", json_of(analysis.downloads)}});
  out.member("findings", findings);
  out.member("provenance", analysis.provenance);
  out.member("notes", analysis.notes);
  return dump_json_file({{"schema", 1}}, out.take());
}

}  // namespace copyplan::trace
