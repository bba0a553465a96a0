#include "store/store.hpp"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include <fmt/core.h>

#include "base/text.hpp"
#include "formats/model_members.hpp"
#include "store/schema.hpp"

namespace copyplan {
namespace {

constexpr const char* select_profiles =
    "SELECT id, checksum, device_id, driver, link, cpu, kernel, probe_version, policy, imported, details, "
    "drift "
    "FROM profiles WHERE device_id = ? ORDER BY id DESC";
enum ProfileColumn {
  id_column,
  checksum_column,
  device_column,
  driver_column,
  link_column,
  cpu_column,
  kernel_column,
  version_column,
  policy_column,
  imported_column,
  details_column,
  drift_column
};

const std::string& only_if_regular(const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode)) {
    throw StoreError{StoreFault::refused, printable(path) + " is not a file, so it cannot be the database"};
  }
  return path;
}

template <class Reader>
auto read_json_column(const sql::Database& database, std::string_view text, Reader reader) {
  try {
    return reader(parse_json(text));
  } catch (const std::exception& error) {
    database.throw_corrupt(error.what());
  }
}

// Of all but `drift`, which may change, and the columns that only repeat `details` for queries.
Digest digest_profile_row(const sql::Statement& row) {
  Digest digest;
  for (int column = device_column; column <= details_column; ++column) digest.add(row.text(column));
  return digest;
}

struct RowChecksum {
  std::int64_t id = 0;
  std::uint64_t checksum = 0;
};

// From what is read back, so that the checksum has one definition.
RowChecksum checksum_of_newest(sql::Database& database, const std::string& device_id) {
  sql::Statement row{database, select_profiles};
  if (!row.with(device_id).step()) return {};
  const std::int64_t id = row.integer(id_column);
  Digest digest = digest_profile_row(row);
  select_series(database, id, digest);
  return {id, digest.value()};
}

void seal_newest(sql::Database& database, const std::string& device_id) {
  const RowChecksum row = checksum_of_newest(database, device_id);
  sql::Statement{database, "UPDATE profiles SET checksum = ? WHERE id = ?"}.with(row.checksum, row.id).step();
}

Fingerprint fingerprint_in(const sql::Statement& row) {
  const auto text = [&](int column) { return std::string{row.text(column)}; };
  return {text(driver_column), text(link_column), text(cpu_column), text(kernel_column),
          static_cast<int>(row.integer(version_column))};
}

bool step_to(sql::Statement& rows, const Fingerprint& wanted) {
  while (rows.step()) {
    if (fingerprint_in(rows) == wanted) return true;
  }
  return false;
}

StoredDevice read_device_row(const sql::Database& database, const sql::Statement& row) {
  return {read_json_column(database, row.text(0), read_as<Device>),
          read_json_column(database, row.text(1), read_as<Policy>)};
}

StoredProfile read_profile_row(const sql::Database& database, const sql::Statement& row,
                               std::vector<Series> series) {
  const auto text = [&](int column) { return std::string{row.text(column)}; };
  Profile profile = read_json_column(database, row.text(details_column), profile_from_json);
  profile.series = std::move(series);
  return {.device_id = text(device_column),
          .valid_for = fingerprint_in(row),
          .probed_under = read_json_column(database, row.text(policy_column), read_as<Policy>),
          .imported = text(imported_column),
          .drift = text(drift_column),
          .profile = std::make_shared<const Profile>(std::move(profile))};
}

}  // namespace

Store::Store(const std::string& path, Access access, Seconds lock_timeout)
    : database_{only_if_regular(path), access == Access::write, lock_timeout} {
  check_identity(database_);
  database_.execute("PRAGMA cache_size = -512");  // KiB. Nothing is read twice.
  if (access == Access::write) {
    migrate(database_);
  } else {
    database_.execute("PRAGMA query_only = ON");
    blank_ = sql::query_integer(database_, "PRAGMA user_version") == 0;
  }
}

StoredHost Store::host() {
  StoredHost host;
  if (blank_) return host;
  const sql::Transaction snapshot{database_, sql::Transaction::Kind::read};
  if (sql::Statement row{database_, "SELECT stamp, problems FROM host"}; row.step()) {
    host.stamp = row.text(0);
    host.problems = read_json_column(database_, row.text(1), read_as<std::vector<std::string>>);
  }
  sql::Statement rows{database_,
                      "SELECT details, policy FROM devices WHERE position IS NOT NULL ORDER BY position"};
  while (rows.step()) host.devices.push_back(read_device_row(database_, rows));
  return host;
}

std::optional<StoredDevice> Store::device(std::string_view device_id) {
  if (blank_) return std::nullopt;
  sql::Statement row{database_, "SELECT details, policy FROM devices WHERE id = ?"};
  if (!row.with(device_id).step()) return std::nullopt;
  return read_device_row(database_, row);
}

std::vector<std::string> Store::device_ids() {
  std::vector<std::string> ids;
  if (blank_) return ids;
  for (sql::Statement rows{database_, "SELECT id FROM devices ORDER BY id"}; rows.step();)
    ids.emplace_back(rows.text(0));
  return ids;
}

std::optional<StoredProfile> Store::newest_profile(std::string_view device_id, const Fingerprint* preferred) {
  if (blank_) return std::nullopt;
  const sql::Transaction snapshot{database_, sql::Transaction::Kind::read};
  sql::Statement row{database_, select_profiles};
  const bool found = preferred != nullptr && step_to(row.with(device_id), *preferred);
  if (!found && !row.with(device_id).step()) return std::nullopt;
  Digest digest = digest_profile_row(row);
  auto series = select_series(database_, row.integer(id_column), digest);
  if (static_cast<std::int64_t>(digest.value()) != row.integer(checksum_column)) {
    database_.throw_corrupt(fmt::format("profile {} does not match its checksum", row.integer(id_column)));
  }
  return read_profile_row(database_, row, std::move(series));
}

std::vector<StoredProfile> Store::history(std::string_view device_id) {
  std::vector<StoredProfile> records;
  if (blank_) return records;
  sql::Statement rows{database_, select_profiles};
  for (rows.with(device_id); rows.step();) records.push_back(read_profile_row(database_, rows, {}));
  return records;
}

void Store::write(const StoreChanges& changes) {
  sql::Transaction transaction{database_, sql::Transaction::Kind::write};
  if (changes.host != nullptr) write_host(*changes.host, changes.absent_devices);
  for (const StoredProfile& record : changes.added) add_profile(record, changes.history);
  for (const StoredProfile& record : changes.drifted) {
    sql::Statement{
        database_,
        "UPDATE profiles SET drift = ? WHERE id = (SELECT max(id) FROM profiles WHERE device_id = ?)"}
        .with(record.drift, record.device_id)
        .step();
    if (record.profile->readings.shared) rewrite_details(record);
  }
  transaction.commit();
}

void Store::write_host(const StoredHost& host, int absent_devices) {
  sql::Statement{database_, "REPLACE INTO host (id, stamp, problems) VALUES (1, ?, ?)"}
      .with(host.stamp, dump_json(host.problems))
      .step();
  database_.execute("UPDATE devices SET position = NULL");
  sql::Statement add{database_,
                     "INSERT INTO devices (id, label, name, position, last_seen, details, policy) "
                     "VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET "
                     "label = ?2, name = ?3, position = ?4, last_seen = ?5, details = ?6, policy = ?7"};
  int position = 0;
  for (const auto& [device, policy] : host.devices) {
    add.with(device.id, label_of(device), device.name, position++, format_timestamp(timestamp_now()),
             dump_json(device_to_json(device)), dump_json(json_of(policy)))
        .step();
  }
  sql::Statement{database_,
                 "DELETE FROM devices WHERE id IN (SELECT id FROM devices WHERE position IS NULL "
                 "ORDER BY last_seen DESC LIMIT -1 OFFSET ?)"}
      .with(absent_devices)
      .step();
}

void Store::add_profile(const StoredProfile& record, int history) {
  Profile details = *record.profile;
  details.series.clear();
  const Fingerprint& valid = record.valid_for;
  sql::Statement{database_,
                 "INSERT INTO profiles (device_id, measured_at, effort, driver, link, cpu, kernel, "
                 "probe_version, policy, imported, drift, details, checksum) "
                 "VALUES (?,?,?,?,?,?,?,?,?,?,?,?,0)"}
      .with(record.device_id, format_timestamp(details.measured_at), name_of(details.effort), valid.driver,
            valid.link, valid.cpu, valid.kernel, valid.probe_version, dump_json(json_of(record.probed_under)),
            record.imported, record.drift, dump_json(profile_to_json(details)))
      .step();
  const std::int64_t id = sqlite3_last_insert_rowid(database_.handle());
  insert_series(database_, id, record.profile->series);
  seal_newest(database_, record.device_id);

  sql::Statement{database_,
                 "DELETE FROM profiles WHERE id IN "
                 "(SELECT id FROM profiles WHERE device_id = ? ORDER BY id DESC LIMIT -1 OFFSET ?)"}
      .with(record.device_id, history)
      .step();
}

// Only while the row is whole, so that the new checksum covers no damage.
void Store::rewrite_details(const StoredProfile& record) {
  Profile details = *record.profile;
  details.series.clear();
  const RowChecksum before = checksum_of_newest(database_, record.device_id);
  sql::Statement{database_,
                 "UPDATE profiles SET details = ? WHERE id = ? AND checksum = ? AND measured_at = ?"}
      .with(dump_json(profile_to_json(details)), before.id, before.checksum,
            format_timestamp(details.measured_at))
      .step();
  if (sqlite3_changes(database_.handle()) > 0) seal_newest(database_, record.device_id);
}

void Store::check() {
  sql::Statement verdict{database_, "PRAGMA quick_check(1)"};
  if (verdict.step() && verdict.text(0) != "ok") database_.throw_corrupt(verdict.text(0));
}

std::string set_database_aside(const std::string& path) {
  std::string date = format_timestamp(timestamp_now());
  std::erase(date, ':');
  std::string aside = fmt::format("{}.corrupt-{}", path, date);
  for (int copy = 2; access(aside.c_str(), F_OK) == 0; ++copy) {
    aside = fmt::format("{}.corrupt-{}.{}", path, date, copy);
  }
  if (std::rename(path.c_str(), aside.c_str()) != 0) {
    throw StoreError{StoreFault::unavailable, fmt::format("{} is corrupt, and cannot be set aside: {}",
                                                          printable(path), std::strerror(errno))};
  }
  for (const char* suffix : {"-journal", "-wal", "-shm"}) {
    std::rename((path + suffix).c_str(), (aside + suffix).c_str());
  }
  return aside;
}

}  // namespace copyplan
