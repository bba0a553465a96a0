#include "client/source.hpp"

#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/forks.hpp"
#include "formats/profile_json.hpp"
#include "ipc/paths.hpp"
#include "ipc/remote.hpp"
#include "store/reader.hpp"

namespace copyplan::client {
namespace {

// The watcher keeps reading a path after the program has changed its directory.
std::string anchored(const std::string& path, std::size_t longest = PATH_MAX) {
  std::array<char, PATH_MAX> folder{};
  if (path.starts_with('/') || getcwd(folder.data(), folder.size()) == nullptr) return path;
  const std::string whole = fmt::format("{}/{}", folder.data(), path);
  return whole.size() <= longest ? whole : path;
}

class DaemonSource final : public Source {
 public:
  DaemonSource(const std::string& socket, Seconds timeout)
      : socket_{anchored(socket, sizeof(sockaddr_un::sun_path) - 1)}, timeout_{timeout} {}

  // A connection per fetch leaves threads and forked children nothing to share, and holds none of the
  // daemon's connections between polls.
  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) override {
    const Snapshot snapshot = connect_service(socket_, timeout_)->profile(key.selector, known.generation);
    return snapshot.served ? ProfileVersion{snapshot.served, snapshot.generation} : known;
  }

 private:
  std::string socket_;
  Seconds timeout_;
};

// The profiles in a local file, read again whenever its stamp changes.
class LocalSource : public Source {
 public:
  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) final {
    const std::scoped_lock lock{state_mutex()};
    if (const Stamp now = stamp(); now != stamp_) {
      reload();
      stamp_ = now;
    }
    if (devices_.empty())
      throw Exception{Failure::not_ready,
                      fmt::format("{} holds no profile: run `copyplan probe`", printable(path_))};
    const auto& served = profiles_[pick(key)];
    const bool same = known.served && (known.served == served || *known.served == *served);
    return same && known.generation == 0 ? known : ProfileVersion{served};
  }

 protected:
  using Stamp = std::array<std::uint64_t, 4>;

  explicit LocalSource(const std::string& path) : path_{anchored(path)} {}
  virtual Stamp stamp() const = 0;
  virtual std::vector<ServedProfile> read() const = 0;
  virtual std::size_t pick(const DeviceKey& key) const { return select_device(devices_, key.selector); }

  std::string path_;
  std::vector<Device> devices_;

 private:
  void reload() {
    std::vector<ServedProfile> all = read();
    devices_.clear();
    profiles_.clear();
    for (ServedProfile& served : all) {
      profiles_.push_back(std::make_shared<const ServedProfile>(std::move(served)));
      devices_.push_back(profiles_.back()->profile.device);
    }
  }

  std::optional<Stamp> stamp_;
  std::vector<std::shared_ptr<const ServedProfile>> profiles_;
};

class DatabaseSource final : public LocalSource {
 public:
  explicit DatabaseSource(const std::string& path) : LocalSource{path} {}

 private:
  Stamp stamp() const override { return {database_stamp(path_)}; }
  std::vector<ServedProfile> read() const override { return read_served_profiles(path_); }
};

class FileSource final : public LocalSource {
 public:
  explicit FileSource(const std::string& path) : LocalSource{path} {}

 private:
  Stamp stamp() const override {
    struct stat file {};
    if (stat(path_.c_str(), &file) != 0) refuse(std::generic_category().message(errno));
    if (!S_ISREG(file.st_mode)) refuse("not a regular file");  // Reading a pipe would have no deadline.
    return {file.st_ino, static_cast<std::uint64_t>(file.st_size),
            static_cast<std::uint64_t>(file.st_ctim.tv_sec),
            static_cast<std::uint64_t>(file.st_ctim.tv_nsec)};
  }

  std::vector<ServedProfile> read() const override {
    std::vector<ServedProfile> all;
    for (Profile& profile : load_export(path_)) all.push_back({.profile = std::move(profile)});
    return all;
  }

  std::size_t pick(const DeviceKey& key) const override {
    auto found = std::find_if(devices_.begin(), devices_.end(),
                              [&](const Device& device) { return device.id == key.selector; });
    if (found == devices_.end()) {
      found = std::find_if(devices_.begin(), devices_.end(),
                           [&](const Device& device) { return model_of(device) == key.model; });
    }
    return found == devices_.end() ? LocalSource::pick(key)
                                   : static_cast<std::size_t>(found - devices_.begin());
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Exception{Failure::bad_input, fmt::format("{}: {}", printable(path_), reason)};
  }
};

// The system's daemon if it runs, else the user's own database.
class DefaultSource final : public Source {
 public:
  explicit DefaultSource(Seconds timeout) : daemon_{system_socket_path(), timeout} {
    try {
      database_.emplace(user_database_path());
    } catch (const Exception&) {
      database_.reset();  // A user without a home can still ask the daemon.
    }
  }

  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) override {
    try {
      return daemon_.fetch(key, known);
    } catch (const Exception& error) {
      // A daemon that has answered is only restarting. Turning to the database would drop the admin's policy.
      if (error.failure() != Failure::unreachable || known.generation != 0 || !database_) throw;
    }
    try {
      return database_->fetch(key, known);
    } catch (const Exception& error) {
      throw Exception{error.failure(), fmt::format("no daemon answers, and {}", error.what())};
    }
  }

 private:
  DaemonSource daemon_;
  std::optional<DatabaseSource> database_;
};

}  // namespace

std::string model_of(const Device& device) { return fmt::format("{} {}", name_of(device.api), device.name); }

std::unique_ptr<Source> open_source(const SourceOptions& options) {
  SourceOptions named = options;
  if (named.socket.empty() && named.database.empty() && named.profile.empty()) {
    named = {named_socket_path().value_or(""), named_database_path().value_or(""),
             named_profile_path().value_or("")};
  }
  if (!named.socket.empty()) return std::make_unique<DaemonSource>(named.socket, options.timeout);
  if (!named.database.empty()) return std::make_unique<DatabaseSource>(named.database);
  if (!named.profile.empty()) return std::make_unique<FileSource>(named.profile);
  return std::make_unique<DefaultSource>(options.timeout);
}

}  // namespace copyplan::client
