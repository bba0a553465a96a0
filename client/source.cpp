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
#include <thread>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "client/forks.hpp"
#include "formats/profile_json.hpp"
#include "ipc/limits_file.hpp"
#include "ipc/paths.hpp"
#include "ipc/remote.hpp"
#include "planner/model/caller_cpus.hpp"
#include "store/reader.hpp"
#include "store/records.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan::client {
namespace {

// The watcher keeps reading a path after the program has changed its directory.
std::string anchored(const std::string& path, std::size_t longest = PATH_MAX) {
  std::array<char, PATH_MAX> folder{};
  if (path.starts_with('/') || getcwd(folder.data(), folder.size()) == nullptr) return path;
  const std::string whole = fmt::format("{}/{}", folder.data(), path);
  return whole.size() <= longest ? whole : path;
}

// Every fetch counts the CPUs anew, since a process's share may change. A mover counts its own.
ProfileVersion fitted(ProfileVersion now, const DeviceKey& key, const ProfileVersion& known) {
  if (known.unfitted && now.unfitted != known.unfitted && *now.unfitted == *known.unfitted)
    now.unfitted = known.unfitted;
  if (key.for_mover()) {
    now.served = now.unfitted;
    return now;
  }
  now.cpus = Topology{}.threads_near(now.unfitted->profile.device.numa_node);
  const bool same = now.unfitted == known.unfitted && now.cpus == known.cpus;
  now.served =
      same ? known.served : fit_to_caller(now.unfitted, now.cpus, /*may_be_stale=*/now.generation == 0);
  return now;
}

class DaemonSource final : public Source {
 public:
  DaemonSource(const std::string& socket, Seconds timeout)
      : socket_{anchored(socket, sizeof(sockaddr_un::sun_path) - 1)}, timeout_{timeout} {}

  // A connection per fetch leaves threads and forked children nothing to share, and holds none of the
  // daemon's connections between polls.
  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) override {
    const Snapshot snapshot = connect_service(socket_, timeout_)->profile(key.selector, known.generation);
    if (!snapshot.served) return fitted(known, key, known);
    return fitted({.generation = snapshot.generation, .unfitted = snapshot.served}, key, known);
  }

  std::optional<Policy> limits(const Device& device) const override {
    return published_limits(socket_, device);
  }

 private:
  std::string socket_;
  Seconds timeout_;
};

class DatabaseSource final : public Source {
 public:
  explicit DatabaseSource(const std::string& path) : path_{anchored(path)} {}

  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) override {
    const std::uint64_t stamp = database_stamp(path_);
    if (stamp != 0 && stamp == known.database_stamp) return fitted(known, key, known);
    return fitted({.database_stamp = stamp, .unfitted = read(key)}, key, known);
  }

 private:
  // The waiting is done here, not in SQLite, so that no fork has to wait too.
  std::shared_ptr<const ServedProfile> read(const DeviceKey& key) const {
    using namespace std::chrono_literals;
    // A mover can start without a profile.
    const auto deadline = std::chrono::steady_clock::now() + (key.for_mover() ? 50ms : 2000ms);
    for (;; std::this_thread::sleep_for(10ms)) {
      try {
        const auto in_sqlite = enter_sqlite();
        return std::make_shared<const ServedProfile>(read_served_profile(path_, key.selector, identity_));
      } catch (const StoreError& error) {
        if (error.fault() == StoreFault::corrupt) {
          throw Exception{
              error.failure(),
              fmt::format("{}; `copyplan probe` sets it aside and makes a new one", error.what())};
        }
        if (error.fault() != StoreFault::locked || std::chrono::steady_clock::now() > deadline) throw;
      }
    }
  }

  std::string path_;
  HostIdentity identity_ = HostIdentity::current();
};

// An exported file, read again whenever it changes. It may describe any machine, so it is served as it is.
class FileSource final : public Source {
 public:
  explicit FileSource(const std::string& path) : path_{anchored(path)} {}

  ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) override {
    const auto contents = current();
    if (contents->devices.empty()) {
      throw Exception{Failure::not_ready,
                      fmt::format("{} holds no profile: run `copyplan probe`", printable(path_))};
    }
    const auto& served = contents->profiles[pick(contents->devices, key)];
    const bool same = known.served && (known.served == served || *known.served == *served);
    return same ? known : ProfileVersion{served};
  }

 private:
  using Stamp = std::array<std::uint64_t, 4>;
  struct Contents {
    Stamp stamp{};
    std::vector<Device> devices;
    std::vector<std::shared_ptr<const ServedProfile>> profiles;
  };

  std::shared_ptr<const Contents> current() {
    const Stamp now = stamp();
    if (const std::scoped_lock lock{state_mutex()}; last_read_ && last_read_->stamp == now) return last_read_;
    auto contents = std::make_shared<Contents>(Contents{now});
    for (Profile& profile : load_export(path_)) {
      contents->devices.push_back(profile.device);
      contents->profiles.push_back(std::make_shared<const ServedProfile>(labelled(std::move(profile))));
    }
    const std::scoped_lock lock{state_mutex()};
    last_read_ = contents;
    return contents;
  }

  Stamp stamp() const {
    struct stat file {};
    if (stat(path_.c_str(), &file) != 0) refuse(std::generic_category().message(errno));
    if (!S_ISREG(file.st_mode)) refuse("not a regular file");  // Reading a pipe would have no deadline.
    return {file.st_ino, static_cast<std::uint64_t>(file.st_size),
            static_cast<std::uint64_t>(file.st_ctim.tv_sec),
            static_cast<std::uint64_t>(file.st_ctim.tv_nsec)};
  }

  static std::size_t pick(const std::vector<Device>& devices, const DeviceKey& key) {
    auto found = std::ranges::find(devices, key.selector, &Device::id);
    if (found == devices.end()) found = std::ranges::find(devices, key.model, model_of);
    return found == devices.end() ? select_device(devices, key.selector)
                                  : static_cast<std::size_t>(found - devices.begin());
  }

  [[noreturn]] void refuse(const std::string& reason) const {
    throw Exception{Failure::bad_input, fmt::format("{}: {}", printable(path_), reason)};
  }

  std::string path_;
  std::shared_ptr<const Contents> last_read_;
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

  std::optional<Policy> limits(const Device& device) const override { return daemon_.limits(device); }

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
