#include "formats/profile_json.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/parts.hpp"

namespace copyplan {
namespace {

// Finer than any measurement's noise.
constexpr int profile_digits = 5;
constexpr std::string_view export_format = "copyplan-profiles";
constexpr std::size_t most_profiles = 256;
constexpr std::size_t most_entries = 1024;

enum class Lines { one, many };

void write_profile(JsonWriter& out, const Profile& profile, Lines lines) {
  const auto line = [&]() -> JsonWriter& {
    if (lines == Lines::many) out.new_line();
    return out;
  };
  line().object([&] {
    write_device(out.key("device"), profile.device);
    line().member("measured_at", format_timestamp(profile.measured_at));
    out.member("effort", profile.effort);
    out.member("duration_seconds", profile.duration);
    out.member("ring_bytes", profile.ring_bytes);
    out.member("disturbance", profile.disturbance);
    write_readings(line().key("readings"), profile.readings);
    line().key("buffer_lives").array(profile.buffer_lives, [&](const BufferLife& life) {
      write_buffer_life(line(), life);
    });
    line().key("unavailable").array(profile.unavailable, [&](const Unavailable& entry) {
      line().object([&] {
        out.member("strategy", pair_name(entry.strategy));
        out.member("reason", entry.reason);
        out.member("failed", entry.failed);
      });
    });
    line().key("series").array(profile.series, [&](const Series& series) { write_series(line(), series); });
  });
}

Profile read_profile(const Field& field) {
  Profile profile{.device = read_device(field["device"])};
  const Field measured_at = field["measured_at"];
  const auto time = timestamp_from(measured_at.text());
  if (!time)
    measured_at.refuse("expected a time such as 2026-01-31T09:30:00Z, not " + in_quotes(measured_at.text()));
  profile.measured_at = *time;
  profile.effort = field["effort"].named<Effort>("effort");
  profile.duration = field["duration_seconds"].seconds();
  profile.ring_bytes = field["ring_bytes"].whole();
  if (const auto disturbance = field.find("disturbance")) profile.disturbance = disturbance->text();
  profile.readings = read_readings(field["readings"]);
  for (const Field& item : field["buffer_lives"].items(most_entries)) {
    profile.buffer_lives.push_back(read_buffer_life(item));
  }
  for (const Field& item : field["unavailable"].items(most_entries)) {
    if (const auto strategy = read_pair(item["strategy"])) {
      profile.unavailable.push_back({*strategy, item["reason"].text(), item["failed"].boolean()});
    }
  }
  profile.series = read_all_series(field["series"]);
  return profile;
}

template <class Write>
Json profile_part(const Write& write) {
  return parse_json(written(write, profile_digits));
}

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

Json device_to_json(const Device& device) {
  return profile_part([&](JsonWriter& out) { write_device(out, device); });
}
Device device_from_json(const Json& json) { return read_device(Field{json}); }

Json policy_to_json(const Policy& policy) {
  return profile_part([&](JsonWriter& out) { write_policy(out, policy); });
}
Policy policy_from_json(const Json& json) { return read_policy(Field{json}); }

Json readings_to_json(const Readings& readings) {
  return profile_part([&](JsonWriter& out) { write_readings(out, readings); });
}
Readings readings_from_json(const Json& json) { return read_readings(Field{json}); }

Json series_key_to_json(const SeriesKey& key) {
  return profile_part([&](JsonWriter& out) { out.object([&] { write_key_members(out, key); }); });
}

std::string profile_to_text(const Profile& profile) {
  return written([&](JsonWriter& out) { write_profile(out, profile, Lines::one); }, profile_digits);
}
Json profile_to_json(const Profile& profile) { return parse_json(profile_to_text(profile)); }
Profile profile_from_json(const Json& json) { return read_profile(Field{json}); }

std::string served_to_text(const ServedProfile& served) {
  const auto write = [&](JsonWriter& out) {
    out.object([&] {
      out.member("basis", served.basis);
      out.member("basis_reason", served.basis_reason);
      write_policy(out.key("policy"), served.policy);
      write_profile(out.key("profile"), served.profile, Lines::one);
    });
  };
  return written(write, profile_digits);
}
Json served_to_json(const ServedProfile& served) { return parse_json(served_to_text(served)); }

ServedProfile served_from_json(const Json& json) {
  const Field field{json};
  return {.profile = read_profile(field["profile"]),
          .basis = field["basis"].named<Basis>("basis"),
          .basis_reason = field["basis_reason"].text(),
          .policy = read_policy(field["policy"])};
}

std::string write_export(std::span<const Profile> profiles) {
  const auto write = [&](JsonWriter& out) {
    out.object([&] {
      out.member("format", export_format);
      out.member("schema", export_version);
      out.key("profiles").array(profiles, [&](const Profile& profile) {
        write_profile(out, profile, Lines::many);
      });
    });
  };
  return written(write, profile_digits) + '\n';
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
    Profile profile = read_profile(item);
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
