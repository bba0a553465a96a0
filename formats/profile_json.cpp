#include "formats/profile_json.hpp"

#include "formats/model_members.hpp"

namespace copyplan {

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

void members(MemberWriter& out, const Unavailable& entry) {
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
  io.member("measured_at", profile.measured_at);
  io.member("effort", profile.effort);
  io.member("duration_seconds", profile.duration);
  io.member("ring_bytes", profile.ring_bytes);
  io.member("disturbance", profile.disturbance, {.optional = true});
  io.member_unless("core_only", profile.core_only, false);
  io.member_unless("cpus", profile.cpus, 0);
  io.member_unless("provisional", profile.provisional, false);
  io.member_unless("borrowed_from", profile.borrowed_from, std::string{});
  io.member("readings", profile.readings);
  io.member("buffer_lives", profile.buffer_lives, {.most = most_entries});
  io.member("unavailable", profile.unavailable, {.most = most_entries});
  io.member("series", profile.series);
}

bool read_value(const Field& field, Profile& profile, const MemberRule& rule) {
  return read_value<Profile>(field, profile, rule);
}

template <class Io>
void members(Io& io, Subject<Io, ServedProfile> served) {
  io.member("basis", served.basis);
  io.member("basis_reason", served.basis_reason);
  io.member("policy", served.policy);
  io.member("profile", served.profile);
}

Json device_to_json(const Device& device) { return json_of(device); }

Json profile_to_json(const Profile& profile) { return json_of(profile, profile_digits); }
Profile profile_from_json(const Json& json) { return read_as<Profile>(json); }

Json served_to_json(const ServedProfile& served) { return json_of(served, profile_digits); }
ServedProfile served_from_json(const Json& json) { return read_as<ServedProfile>(json); }

std::string write_export(std::span<const Profile> profiles, const ExportOrigin& origin) {
  Json header = json_of(origin);
  header.update({{"format", export_format}, {"schema", export_version}});
  return dump_json_file(header, {{"profiles", json_of(profiles, profile_digits)}});
}

}  // namespace copyplan
