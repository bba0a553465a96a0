#include "trace/trace.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "formats/members.hpp"
#include "trace/findings.hpp"

namespace copyplan::trace {
namespace {

constexpr std::string_view recording_format = "copyplan-recording";
constexpr int recording_version = 1;
constexpr int recording_digits = 9;  // A microsecond in a quarter of an hour.
constexpr MemberRule recorded_list{.most = 1 << 20};
constexpr MemberRule recorded_index{.most = INT32_MAX};
constexpr MemberRule recorded_count{.any_64_bits = true};

void share_member(MemberWriter& out, std::string_view key, const Share& share) {
  if (share.calls > 0) out.member(key, share);
}

void share_member(MemberReader& in, std::string_view key, Share& share) {
  in.member(key, share, {.optional = true});
}

Json parse_recorded_json(std::string_view text) {
  try {
    return parse_json(text, {.max_size = max_recording_size});
  } catch (const Exception& error) {
    if (text.size() > max_recording_size) throw;
    throw Exception{error.failure(), fmt::format("the recording is cut short or damaged: {}", error.what())};
  }
}

void check_index(const Field& entry, std::string_view key, std::size_t index, std::size_t count) {
  if (index >= count) entry[key].refuse(fmt::format("there is no {} {}", key, index));
}

void check_references(const Field& root, const Trace& trace) {
  for (std::size_t i = 0; i < trace.groups.size(); ++i) {
    const Field entry = root["groups"].item(i);
    const Group& group = trace.groups[i];
    check_index(entry, "site", group.site, trace.sites.size());
    check_index(entry, "device", group.device, trace.devices.size());
  }
  for (std::size_t i = 0; i < trace.timeline.size(); ++i) {
    const Field entry = root["timeline"].item(i);
    check_index(entry, "process", trace.timeline[i].process, trace.processes.size());
    check_index(entry, "group", trace.timeline[i].group, trace.groups.size());
  }
}

}  // namespace

template <class Io>
void members(Io& io, Subject<Io, Process> process) {
  io.member("name", process.name);
  auto id = static_cast<std::uint64_t>(process.id);
  io.member("id", id);
  if constexpr (std::same_as<Io, MemberReader>) process.id = static_cast<std::int64_t>(id);
}

template <class Io>
void members(Io& io, Subject<Io, TracedDevice> device) {
  io.member_unless("api", device.api, std::nullopt);
  io.member("name", device.name);
  io.member("uuid", device.uuid);
}

template <class Io>
void members(Io& io, Subject<Io, Site> site) {
  io.member("file", site.file);
  io.member("line", site.line, recorded_index);
  io.member("function", site.function);
  io.member("framework", site.framework);
  io.member_unless("via", site.via, std::string{});
  io.member_unless("callee", site.callee, std::string{});
}

template <class Io>
void members(Io& io, Subject<Io, Share> share) {
  io.member("calls", share.calls);
  io.member("bytes", share.bytes, recorded_count);
  io.member("seconds", share.time);
}

template <class Io>
void members(Io& io, Subject<Io, Group> group) {
  io.member("site", group.site, recorded_index);
  io.member("device", group.device, recorded_index);
  io.member("operation", group.operation);
  io.member("memory", group.memory);
  io.member("shape", group.shape);
  io.member("calls", group.calls);
  io.member("bytes", group.bytes, recorded_count);
  io.member_unless("parts", group.parts, 0);
  io.member("seconds", group.time);
  io.member_unless("waited_seconds", group.waited, Seconds{});
  io.member_unless("fastest_seconds", group.fastest, Seconds{});
  io.member_unless("slowest_seconds", group.slowest, Seconds{});
  share_member(io, "untimed", group.untimed);
  share_member(io, "blocking", group.blocking);
  share_member(io, "reroutable", group.reroutable);
  share_member(io, "untouched", group.untouched);
  share_member(io, "back_to_back", group.back_to_back);
  share_member(io, "overlappable", group.overlappable);
  share_member(io, "duplicate", group.duplicate);
  share_member(io, "round_trip", group.round_trip);
  share_member(io, "repinned", group.repinned);
  io.member_unless("overlappable_kernel_seconds", group.overlappable_kernels, Seconds{});
  share_member(io, "uncached", group.uncached);
  share_member(io, "same_source", group.same_source);
  share_member(io, "in_burst", group.in_burst);
  io.member_unless("host_work_seconds", group.host_work, Seconds{});
  io.member_unless("run_ahead_seconds", group.run_ahead, Seconds{});
}

template <class Io>
void members(Io& io, Subject<Io, Span> span) {
  io.member("process", span.process, recorded_index);
  io.member("group", span.group, recorded_index);
  io.member("start", span.start);
  io.member("length", span.length);
  io.member("busy", span.busy);
  io.member_unless("waited", span.waited, Seconds{});
  io.member("calls", span.calls);
  io.member("bytes", span.bytes, recorded_count);
}

template <class Io>
void members(Io& io, Subject<Io, Trace> trace) {
  io.member("origin", trace.origin);
  io.member("title", trace.title);
  io.member("wall_seconds", trace.wall);
  io.member("hashed", trace.hashed);
  io.member_unless("incomplete", trace.incomplete, false);
  io.member("notes", trace.notes, recorded_list);
  io.member("processes", trace.processes, recorded_list);
  io.member("devices", trace.devices, recorded_list);
  io.member("sites", trace.sites, recorded_list);
  io.member("groups", trace.groups, recorded_list);
  io.member("timeline", trace.timeline, recorded_list);
}

bool starts_like_recording(std::string_view start) {
  return start.substr(0, 256).find(fmt::format("\"{}\"", recording_format)) != std::string_view::npos;
}

std::string recording_text(const Trace& trace) {
  return dump_json_file({{"format", recording_format}, {"version", recording_version}},
                        json_of(trace, recording_digits));
}

Trace parse_recording(std::string_view text) {
  const Json document = parse_recorded_json(text);
  const Field root{document};
  if (root["format"].text() != recording_format) root["format"].refuse("this is not a recording");
  if (const std::uint64_t version = root["version"].whole(1); version > recording_version) {
    throw Exception{Failure::bad_input,
                    fmt::format("the recording is of version {}, and this copyplan reads up to {}: update it",
                                version, recording_version)};
  }
  auto trace = read_as<Trace>(document);
  check_references(root, trace);
  std::ranges::stable_sort(trace.timeline, {}, &Span::start);
  return trace;
}

void members(MemberWriter& out, const Totals& totals) {
  out.member("calls", totals.calls);
  out.member("bytes", totals.bytes);
  out.member("seconds", totals.time);
  out.member_unless("untimed_bytes", totals.untimed.bytes, 0);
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
  out.member("via", finding.via.empty() ? std::nullopt : std::optional{finding.via});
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
  out.member("verdict", analysis.verdict);
  out.member("recoverable_seconds", analysis.recoverable);
  out.member("totals", Json{{"h2d", json_of(analysis.uploads)}, {"d2h", json_of(analysis.downloads)}});
  out.member("findings", findings);
  out.member("provenance", analysis.provenance);
  out.member("notes", analysis.notes);
  return dump_json_file({{"schema", 1}}, out.take());
}

}  // namespace copyplan::trace
