#include "trace/analysis_json.hpp"

#include "formats/writer.hpp"

namespace copyplan::trace {

void members(JsonWriter& out, const Totals& totals) {
  out.member("calls", totals.calls);
  out.member("bytes", totals.bytes);
  out.member("seconds", totals.time);
}

struct PlacedFinding {
  const Finding& finding;
  const Site& site;
};

void members(JsonWriter& out, const PlacedFinding& placed) {
  const Finding& finding = placed.finding;
  out.member("cause", finding.cause);
  out.member("where", finding.where);
  out.member("file", placed.site.file);
  out.member("line", std::uint64_t{placed.site.line});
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
  constexpr MemberRule own_line{.own_line = true};
  std::vector<PlacedFinding> findings;
  findings.reserve(analysis.findings.size());
  for (const Finding& finding : analysis.findings) findings.push_back({finding, trace.sites[finding.site]});
  const auto write = [&](JsonWriter& out) {
    out.object([&] {
      out.member("schema", 1);
      out.member("title", trace.title);
      out.member("wall_seconds", trace.wall);
      out.member("recoverable_seconds", analysis.recoverable);
      out.key("totals").object([&] {
        out.member("h2d", analysis.uploads, own_line);
        out.member("d2h", analysis.downloads, own_line);
      });
      out.member("findings", findings, own_line);
      out.member("provenance", analysis.provenance, own_line);
      out.member("notes", analysis.notes, own_line);
    });
  };
  return written(write, 6, Lines::many) + '\n';
}

}  // namespace copyplan::trace
