#include "store/reader.hpp"

#include <sys/stat.h>

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "store/digest.hpp"
#include "store/host_views.hpp"
#include "store/store.hpp"

namespace copyplan {
namespace {

// Devices, and whether their fingerprints can still be believed.
struct KnownDevices {
  std::vector<StoredDevice> devices;
  bool current = true;
};

Store open_for_reading(const std::string& path, Seconds lock_timeout) {
  if (database_stamp(path) == 0) {
    throw Exception{Failure::not_ready,
                    "there is no database at " + printable(path) + " yet: run `copyplan probe`"};
  }
  return {path, Store::Access::read, lock_timeout};
}

std::optional<KnownDevices> own_devices(Store& store, const HostViews& views, const HostIdentity& identity) {
  // A daemon's database, or one that was copied, knows of one host alone.
  if (!views.in_use()) return KnownDevices{store.host().devices};
  auto view = views.find(identity);
  if (!view) view = views.derive(identity);
  if (!view) return std::nullopt;
  return KnownDevices{std::move(view->host.devices), view->drivers == identity.drivers()};
}

// An id, unlike an ordinal, means the same to everyone.
std::optional<KnownDevices> device_by_id(Store& store, const HostViews& views, const HostIdentity& identity,
                                         std::string_view id) {
  const auto last_seen = store.device(id);
  if (!last_seen) return std::nullopt;
  const std::string drivers = identity.drivers();
  for (const HostView& view : views.of_same_host(identity)) {
    for (const StoredDevice& stored : view.host.devices) {
      if (stored.device.id == id && view.drivers == drivers) return KnownDevices{{stored}};
    }
  }
  return KnownDevices{{*last_seen}, false};
}

std::optional<ServedProfile> served_of(Store& store, const StoredDevice& stored, bool current) {
  const auto record = store.newest_profile(stored.device.id, &stored.device.fingerprint);
  if (!record) return std::nullopt;
  ServedProfile served = serve(stored, *record);
  if (!current && served.basis != Basis::stale) {
    served.basis = Basis::stale;
    served.basis_reason =
        "the host, a driver, a link or the kernel has changed since the device was last seen";
  }
  return served;
}

}  // namespace

std::vector<ServedProfile> read_served_profiles(const std::string& database_path) {
  Store store = open_for_reading(database_path, Seconds{2});
  const auto known =
      own_devices(store, HostViews{database_path}, HostIdentity::current()).value_or(KnownDevices{});
  std::vector<ServedProfile> profiles;
  for (const StoredDevice& stored : known.devices) {
    if (auto served = served_of(store, stored, known.current)) profiles.push_back(std::move(*served));
  }
  return profiles;
}

ServedProfile read_served_profile(const std::string& database_path, std::string_view selector,
                                  const HostIdentity& identity) {
  Store store = open_for_reading(database_path, Seconds{});
  const auto not_ready = [&](const std::string& of_what) {
    return Exception{Failure::not_ready, fmt::format("{} holds no profile of {}: run `copyplan probe`",
                                                     printable(database_path), of_what)};
  };
  const HostViews views{database_path};
  auto known = own_devices(store, views, identity);
  if (views.in_use() &&
      (!known || !known->current || std::ranges::none_of(known->devices, [&](const StoredDevice& stored) {
        return stored.device.id == selector;
      }))) {
    auto by_id = device_by_id(store, views, identity, selector);
    if (by_id && (!known || by_id->current)) known = std::move(by_id);
  }
  if (!known || known->devices.empty()) throw not_ready("the devices that this process sees");

  std::vector<Device> devices;
  devices.reserve(known->devices.size());
  for (const StoredDevice& stored : known->devices) devices.push_back(stored.device);
  const StoredDevice& chosen = known->devices[select_device(devices, selector)];
  auto served = served_of(store, chosen, known->current);
  if (!served) throw not_ready(label_of(chosen.device));
  return std::move(*served);
}

std::uint64_t database_stamp(const std::string& database_path) {
  struct stat facts {};
  if (stat(database_path.c_str(), &facts) != 0) return 0;
  Digest digest;
  digest.add(facts.st_ino);
  add_file_version(digest, database_path);
  add_file_version(digest, HostViews{database_path}.folder());
  return digest.value() | 1;
}

}  // namespace copyplan
