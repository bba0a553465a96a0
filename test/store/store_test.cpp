#include "store/store.hpp"

#include <array>
#include <cmath>

#include <doctest/doctest.h>

#include "../support/ending.hpp"
#include "../support/scratch.hpp"
#include "formats/profile_json.hpp"
#include "made_up/devices.hpp"
#include "store/archive.hpp"
#include "store/reader.hpp"
#include "store/schema.hpp"

namespace copyplan {
namespace {

// With times rounded as a worker's are.
Profile sample(std::string_view name = "opencl") {
  return read_export(write_export(std::array{made_up::profile_of(made_up::traits_named(name))})).front();
}

StoredProfile record_of(const Profile& profile) {
  return {.device_id = profile.device.id,
          .valid_for = profile.device.fingerprint,
          .profile = std::make_shared<const Profile>(profile)};
}

std::int64_t count_in(const std::string& path, const char* query) {
  sql::Database database{path, false, Seconds{1}};
  return sql::query_integer(database, query);
}

TEST_CASE("a profile comes back whole, whatever text it holds") {
  const Scratch folder;
  Profile profile = sample();
  profile.device.name = "'); DROP TABLE points; --";
  profile.disturbance = "\"quoted\"\n";
  const StoredHost host{"stamp", {{profile.device, {2, MiB, {pinned_copy}}}}, {"a problem"}};
  Store{folder / "db", Store::Access::write}.write({&host, {record_of(profile)}});

  CHECK(Store{folder / "db", Store::Access::read}.host() == host);
  CHECK(read_served_profiles(folder / "db") ==
        std::vector<ServedProfile>{{profile, Basis::measured, "", host.devices[0].policy}});
}

TEST_CASE("history is bounded, and leaves no rows behind") {
  const Scratch folder;
  Profile profile = sample();
  profile.series.resize(3);
  const StoredHost host{.devices = {{profile.device}}};
  Store store{folder / "db", Store::Access::write};
  for (profile.ring_bytes = 1; profile.ring_bytes <= 5; ++profile.ring_bytes) {
    store.write({&host, {record_of(profile)}, {}, 2});
  }
  const auto history = store.history(profile.device.id);
  REQUIRE(history.size() == 2);
  CHECK(history[0].profile->ring_bytes == 5);
  CHECK(history[1].profile->ring_bytes == 4);
  CHECK(count_in(folder / "db", "SELECT count(DISTINCT series_id) FROM points") == 6);
}

TEST_CASE("a write that fails half way changes nothing") {
  const Scratch folder;
  const Profile profile = sample();
  Profile unstorable = profile;
  unstorable.series.back().curve.insert({.bytes = 3, .timing = {Seconds{std::nan("")}}});
  const StoredHost host{.devices = {{profile.device}}};
  Store store{folder / "db", Store::Access::write};
  store.write({&host, {record_of(profile)}});
  CHECK_THROWS_AS(store.write({&host, {record_of(unstorable)}, {}, 1}), StoreError);
  CHECK(read_served_profiles(folder / "db").at(0).profile == profile);
}

TEST_CASE("a reader sees why a profile is stale, under the device's present number") {
  const Scratch folder;
  const Profile profile = sample();
  StoredHost host{.devices = {{profile.device}}};
  host.devices[0].device.ordinal = 3;
  host.devices[0].device.fingerprint.driver = "newer";
  Store{folder / "db", Store::Access::write}.write({&host, {record_of(profile)}});
  const ServedProfile served = read_served_profiles(folder / "db").at(0);
  CHECK(served.basis == Basis::stale);
  CHECK(served.basis_reason.find("newer") != std::string::npos);
  CHECK(served.profile.device.ordinal == 3);
  CHECK(served.profile.device.fingerprint == profile.device.fingerprint);
}

TEST_CASE("a reader creates and repairs nothing") {
  const Scratch folder;
  CHECK_FAILS(read_served_profiles(folder / "db"), Failure::not_ready, "no database");
  CHECK(database_stamp(folder / "db") == 0);
  folder.write("db", "");
  CHECK(read_served_profiles(folder / "db").empty());
  const std::uint64_t stamp = database_stamp(folder / "db");
  folder.write("db", "garbage");
  CHECK(database_stamp(folder / "db") != stamp);
  CHECK_FAILS(read_served_profiles(folder / "db"), Failure::bad_input, "not a SQLite database");
  folder.write("copyplan.db", "garbage");
  CHECK_FAILS(read_served_profiles(folder / "copyplan.db"), Failure::bad_input, "corrupt");
  CHECK(folder.read("copyplan.db") == "garbage");
}

TEST_CASE("an export or a folder given as the database is refused, not set aside") {
  const Scratch folder;
  folder.write("export.json", write_export(std::array{sample()}));
  CHECK_FAILS(Archive(folder / "export.json", Archive::Role::command), Failure::bad_input, "--profile");
  CHECK_FAILS(Archive(folder / ".", Archive::Role::command), Failure::bad_input, "not a file");
}

TEST_CASE("a migration is applied whole or not at all") {
  const Scratch folder;
  sql::Database database{folder / "db", true, Seconds{1}};
  migrate(database);
  std::vector steps(schema_steps().begin(), schema_steps().end());
  steps.insert(steps.end(), {"CREATE TABLE added (x)", "no such statement"});
  CHECK_THROWS_AS(migrate(database, steps), StoreError);
  CHECK(sql::query_integer(database, "PRAGMA user_version") == std::ssize(schema_steps()));

  steps.back() = "INSERT INTO added VALUES (42)";
  migrate(database, steps);
  migrate(database, steps);
  CHECK(sql::query_integer(database, "SELECT sum(x) FROM added") == 42);
  CHECK_FAILS(Store(folder / "db", Store::Access::write), Failure::bad_input, "newer");
}

// These two files are never written again: every later version must pass this as it stands.
TEST_CASE("the database of version 1 opens whole") {
  const Scratch folder;
  std::filesystem::copy_file("store/version1.db", folder / "db");
  const std::vector<Profile> expected = load_export("store/version1.json");
  Store store{folder / "db", Store::Access::write};
  store.check();
  const StoredHost host = store.host();
  REQUIRE(host.devices.size() == 2);
  CHECK(host.devices[0].policy == Policy{4, GiB, {pageable_staged}});
  for (std::size_t i = 0; i < host.devices.size(); ++i) {
    const auto record = store.newest_profile(host.devices[i].device.id);
    REQUIRE(record);
    CHECK(*record->profile == expected.at(i));
    CHECK(record->imported.empty() == (i == 0));
    CHECK(store.history(record->device_id).size() == 2);
  }
}

}  // namespace
}  // namespace copyplan
