#include "formats/profile_json.hpp"

#include "formats/export_file.hpp"
#include "formats/parts.hpp"
#include "formats/shared_link_json.hpp"

namespace copyplan {
namespace {

// Finer than any measurement's noise.
constexpr int profile_digits = 5;
constexpr int most_entries = 1024;

}  // namespace

template <class Io>
void members(Io& io, Subject<Io, Policy> policy) {
  io.member_unless("max_threads", policy.max_threads, std::nullopt, {.most = 1 << 30});
  io.member_unless("pin_budget", policy.pin_budget, std::nullopt);
  io.member("forbidden", policy.forbidden, {.most = most_entries, .optional = true, .extensible = true});
}

template <class Io>
void members(Io& io, Subject<Io, LinkState> link) {
  io.member("generation", link.generation);
  io.member("width", link.width);
  io.member("max_generation", link.max_generation);
  io.member("max_width", link.max_width);
}

template <class Io>
void members(Io& io, Subject<Io, Overlap> overlap) {
  io.member("strategy", overlap.strategy, {.extensible = true});
  io.member("direction", overlap.direction, {.extensible = true});
  io.member("partner", overlap.partner, {.extensible = true});
  io.member("profiling", overlap.profiling);
  io.member("bytes", overlap.bytes);
  io.member("copy_alone_seconds", overlap.copy_alone);
  io.member("partner_alone_seconds", overlap.partner_alone);
  io.member("together_seconds", overlap.together);
}

template <class Io>
void members(Io& io, Subject<Io, SharedLink> shared) {
  io.member("others", shared.others, {.most = most_entries});
  io.member("one_card", shared.one_card);
  io.member("bytes", shared.bytes);
  io.member("upload_alone_seconds", shared.upload_alone);
  io.member("upload_together_seconds", shared.upload_together);
  io.member("download_alone_seconds", shared.download_alone);
  io.member("download_together_seconds", shared.download_together);
}

template <class Io>
void members(Io& io, Subject<Io, Readings> readings) {
  io.member("strategy", readings.strategy);
  io.member("bytes", readings.bytes);
  io.member("upload_seconds", readings.upload);
  io.member("download_seconds", readings.download);
  io.member("link", readings.link);
  io.member("far_node", readings.far_node, {.least = -1});
  io.member("far_upload_seconds", readings.far_upload);
  io.member("overlaps", readings.overlaps, {.most = most_entries});
  io.member_unless("shared", readings.shared, std::nullopt);
}

template <class Io>
void members(Io& io, Subject<Io, BufferLife> life) {
  // Noise can take the difference of two times below zero.
  constexpr MemberRule difference{.least = -1e9};
  io.member("flags", life.flags);
  io.member("bytes", life.bytes);
  io.member("create_seconds", life.create);
  io.member("first_launch_seconds", life.first_launch, difference);
  io.member("later_launch_seconds", life.later_launch, difference);
  io.member("release_seconds", life.release);
  io.member("kernel_seconds", life.kernel);
  io.member("one_copy_seconds", life.one_copy);
}

void members(JsonWriter& out, const Unavailable& entry) {
  out.member("strategy", pair_name(entry.strategy));
  out.member("reason", entry.reason);
  out.member("failed", entry.failed);
}

bool read_value(const Field& field, Unavailable& entry, const MemberRule& /*rule*/) {
  const auto strategy = read_pair(field["strategy"]);
  if (strategy) entry = {*strategy, field["reason"].text(), field["failed"].boolean()};
  return strategy.has_value();
}

template <class Io>
void members(Io& io, Subject<Io, Profile> profile) {
  io.member("device", profile.device);
  io.member("measured_at", profile.measured_at, {.own_line = true});
  io.member("effort", profile.effort);
  io.member("duration_seconds", profile.duration);
  io.member("ring_bytes", profile.ring_bytes);
  io.member("disturbance", profile.disturbance, {.optional = true});
  io.member_unless("core_only", profile.core_only, false);
  io.member_unless("cpus", profile.cpus, 0);
  io.member_unless("provisional", profile.provisional, false);
  io.member_unless("borrowed_from", profile.borrowed_from, std::string{});
  io.member("readings", profile.readings, {.own_line = true});
  io.member("buffer_lives", profile.buffer_lives, {.most = most_entries, .own_line = true});
  io.member("unavailable", profile.unavailable, {.most = most_entries, .own_line = true});
  io.member("series", profile.series, {.own_line = true});
}

template <class Io>
void members(Io& io, Subject<Io, ServedProfile> served) {
  io.member("basis", served.basis);
  io.member("basis_reason", served.basis_reason);
  io.member("policy", served.policy);
  io.member("profile", served.profile);
}

Json device_to_json(const Device& device) { return record_to_json(device); }
Device device_from_json(const Json& json) { return read_record<Device>(Field{json}); }

Json policy_to_json(const Policy& policy) { return record_to_json(policy); }
Policy policy_from_json(const Json& json) { return read_record<Policy>(Field{json}); }

Json readings_to_json(const Readings& readings) { return record_to_json(readings, profile_digits); }
Readings readings_from_json(const Json& json) { return read_record<Readings>(Field{json}); }

Json shared_links_to_json(std::span<const SharedLink> links) {
  return parse_json(written([&](JsonWriter& out) { out.list(links); }, profile_digits));
}
std::vector<SharedLink> shared_links_from_json(const Json& json) {
  return read_record<std::vector<SharedLink>>(Field{json});
}

Json series_key_to_json(const SeriesKey& key) { return record_to_json(key); }

std::string profile_to_text(const Profile& profile) {
  return written([&](JsonWriter& out) { out.value(profile); }, profile_digits);
}
Json profile_to_json(const Profile& profile) { return parse_json(profile_to_text(profile)); }
Profile profile_from_json(const Json& json) { return read_record<Profile>(Field{json}); }

std::string served_to_text(const ServedProfile& served) {
  return written([&](JsonWriter& out) { out.value(served); }, profile_digits);
}
Json served_to_json(const ServedProfile& served) { return parse_json(served_to_text(served)); }
ServedProfile served_from_json(const Json& json) { return read_record<ServedProfile>(Field{json}); }

Profile read_profile(const Field& field) { return read_record<Profile>(field); }

std::string write_export(std::span<const Profile> profiles, const ExportOrigin& origin) {
  const auto write = [&](JsonWriter& out) {
    out.object([&] {
      out.member("format", export_format);
      out.member("schema", export_version);
      out.member_unless("host", origin.host, {});
      out.member_unless("imported", origin.imported, {});
      out.key("profiles").list(profiles, /*line_each=*/true);
    });
  };
  return written(write, profile_digits, Lines::many) + '\n';
}
std::string write_export(std::span<const Profile> profiles) { return write_export(profiles, {}); }
Json export_to_json(std::span<const Profile> profiles) { return parse_json(write_export(profiles)); }

}  // namespace copyplan
