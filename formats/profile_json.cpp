#include "formats/profile_json.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/parts.hpp"

namespace copyplan {
namespace {

// Finer than any measurement's noise.
constexpr int profile_digits = 5;
constexpr std::string_view export_format = "copyplan-profiles";
constexpr std::size_t most_profiles = 256;
constexpr int most_entries = 1024;

std::string read_bounded_file(const std::string& path) {
  const auto refuse = [] { return Exception{Failure::bad_input, std::generic_category().message(errno)}; };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file{std::fopen(path.c_str(), "rbe"), std::fclose};
  if (!file) throw refuse();
  std::string text;
  std::array<char, 16 * KiB> block{};
  // Stopping just past the limit leaves the refusal to the parser, and ends the reading of an endless file.
  while (text.size() <= max_export_bytes && std::feof(file.get()) == 0) {
    text.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) throw refuse();
  }
  return text;
}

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

std::string write_export(std::span<const Profile> profiles) {
  const auto write = [&](JsonWriter& out) {
    out.object([&] {
      out.member("format", export_format);
      out.member("schema", export_version);
      out.key("profiles").list(profiles, /*line_each=*/true);
    });
  };
  return written(write, profile_digits, Lines::many) + '\n';
}
Json export_to_json(std::span<const Profile> profiles) { return parse_json(write_export(profiles)); }

std::vector<Profile> export_from_json(const Json& json) {
  const Field field{json};
  const auto format = json.is_object() ? field.find("format") : std::nullopt;
  if (!format || !format->is_text() || format->text() != export_format) {
    field.refuse(fmt::format("not a file of `copyplan export`: it lacks \"format\": \"{}\"", export_format));
  }
  const Field schema = field["schema"];
  if (const auto version = schema.whole(1); version > export_version) {
    schema.refuse(fmt::format("a newer copyplan wrote this file (schema {}); this one reads up to {}",
                              version, export_version));
  }
  std::vector<Profile> profiles;
  for (const Field& item : field["profiles"].items(most_profiles)) {
    auto profile = read_record<Profile>(item);
    if (profile.series.empty()) item["series"].refuse("the profile has no series that this version knows");
    const auto same_device = [&](const Profile& other) { return other.device.id == profile.device.id; };
    if (std::any_of(profiles.begin(), profiles.end(), same_device)) {
      item.refuse("the device " + in_quotes(profile.device.id) + " has a profile already");
    }
    profiles.push_back(std::move(profile));
  }
  return profiles;
}

std::vector<Profile> read_export(std::string_view text) {
  if (text.starts_with("SQLite format 3")) {
    throw Exception{Failure::bad_input, "it is a database, not an exported profile; name it with --db"};
  }
  return export_from_json(parse_json(text, {.max_size = max_export_bytes}));
}

std::vector<Profile> load_export(const std::string& path) {
  try {
    return read_export(read_bounded_file(path));
  } catch (const Exception& error) {
    throw Exception{error.failure(), fmt::format("{}: {}", printable(path), error.what())};
  }
}

}  // namespace copyplan
