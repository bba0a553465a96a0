#include "store/host_views.hpp"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <sstream>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "formats/profile_json.hpp"
#include "store/digest.hpp"

namespace copyplan {
namespace {

namespace fs = std::filesystem;

// Each new container has a new host name.
constexpr std::size_t kept_views = 4096;
constexpr std::uintmax_t largest_view = MiB;

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

std::optional<HostView> read_view(const std::string& path) {
  std::error_code failure;
  const std::uintmax_t size = fs::file_size(path, failure);
  if (failure || size > largest_view) return std::nullopt;
  const File file{std::fopen(path.c_str(), "re"), std::fclose};
  if (!file) return std::nullopt;
  std::string text(size, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  try {
    const Json json = parse_json(text);
    HostView view{{.stamp = json.at("stamp").get<std::string>(),
                   .problems = json.at("problems").get<std::vector<std::string>>()},
                  json.at("drivers").get<std::string>()};
    for (const Json& entry : json.at("devices"))
      view.host.devices.push_back(
          {device_from_json(entry.at("device")), policy_from_json(entry.at("policy"))});
    return view;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

std::string text_of(const HostView& view) {
  Json devices = Json::array();
  for (const auto& [device, policy] : view.host.devices)
    devices.push_back({{"device", device_to_json(device)}, {"policy", policy_to_json(policy)}});
  return dump_json({{"stamp", view.host.stamp},
                    {"drivers", view.drivers},
                    {"problems", view.host.problems},
                    {"devices", std::move(devices)}});
}

std::vector<fs::path> files_in(const std::string& folder) {
  std::vector<fs::path> paths;
  std::error_code failure;
  for (fs::directory_iterator entry{folder, failure}, end; entry != end; entry.increment(failure))
    paths.push_back(entry->path());
  return paths;
}

void remove_oldest(const std::string& folder) {
  const std::vector<fs::path> paths = files_in(folder);
  if (paths.size() <= kept_views) return;
  std::error_code ignored;
  fs::remove(
      std::ranges::min(paths, {}, [&](const fs::path& path) { return last_write_time(path, ignored); }),
      ignored);
}

bool is_listed_as(const Device& device, std::string_view entry) {
  if (device.api != Api::cuda) return false;
  if (entry.starts_with("GPU-") || entry.starts_with("MIG-")) return device.uuid.starts_with(entry.substr(4));
  return entry == std::to_string(device.ordinal);
}

}  // namespace

HostViews::HostViews(const std::string& database_path) {
  // So that two names for one database share its views.
  std::error_code failure;
  const fs::path whole = fs::weakly_canonical(database_path, failure);
  folder_ = (failure ? database_path : whole.string()) + ".hosts";
}

bool HostViews::in_use() const { return access(folder_.c_str(), F_OK) == 0; }

std::string HostViews::path_of(const HostIdentity& identity) const {
  Digest devices;
  devices.add(identity.visibility);
  if (identity.cuda_visible_devices) devices.add(*identity.cuda_visible_devices);
  return fmt::format("{}/{}-{}.json", folder_, identity.host, as_hex(devices));
}

std::optional<HostView> HostViews::find(const HostIdentity& identity) const {
  return read_view(path_of(identity));
}

std::optional<HostView> HostViews::derive(const HostIdentity& identity) const {
  if (!identity.cuda_visible_devices) return std::nullopt;
  HostIdentity unrestricted = identity;
  unrestricted.cuda_visible_devices.reset();
  const auto whole = find(unrestricted);
  if (!whole) return std::nullopt;
  HostView view{.drivers = whole->drivers};
  std::istringstream entries{*identity.cuda_visible_devices};
  for (std::string entry; std::getline(entries, entry, ',');) {
    const auto found = std::ranges::find_if(
        whole->host.devices, [&](const StoredDevice& stored) { return is_listed_as(stored.device, entry); });
    if (found == whole->host.devices.end()) break;  // As the driver does.
    const auto ordinal = static_cast<int>(view.host.devices.size());
    view.host.devices.emplace_back(*found).device.ordinal = ordinal;
  }
  return view.host.devices.empty() ? std::nullopt : std::optional{view};
}

std::vector<HostView> HostViews::of_same_host(const HostIdentity& identity) const {
  std::vector<HostView> views;
  for (const fs::path& path : files_in(folder_)) {
    if (!path.filename().string().starts_with(identity.host)) continue;
    if (auto view = read_view(path)) views.push_back(std::move(*view));
  }
  return views;
}

void HostViews::write(const HostIdentity& identity, const HostView& view) const {
  if (find(identity) == view) return;
  std::error_code ignored;
  fs::create_directory(folder_, ignored);
  const std::string draft = fmt::format("{}/draft-{}-{}", folder_, identity.host, gettid());
  const File file{std::fopen(draft.c_str(), "we"), std::fclose};
  if (!file || std::fputs(text_of(view).c_str(), file.get()) < 0 || std::fflush(file.get()) != 0 ||
      std::rename(draft.c_str(), path_of(identity).c_str()) != 0) {
    const std::string cause = std::generic_category().message(errno);
    fs::remove(draft, ignored);
    throw StoreError{StoreFault::unavailable,
                     fmt::format("cannot write in {}: {}", printable(folder_), cause)};
  }
  remove_oldest(folder_);
}

void HostViews::remove_all() const {
  std::error_code ignored;
  for (const fs::path& path : files_in(folder_)) fs::remove(path, ignored);
  rmdir(folder_.c_str());
}

}  // namespace copyplan
