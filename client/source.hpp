#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "planner/model/profile.hpp"

namespace copyplan::client {

// The device whose profile is wanted.
struct DeviceKey {
  std::string selector;
  // Set for a mover, from model_of. A file that lacks the very device may hold another of its model.
  std::string model;
  bool for_mover() const { return !model.empty(); }
  bool operator<(const DeviceKey& other) const {
    return std::tie(selector, model) < std::tie(other.selector, other.model);
  }
};

std::string model_of(const Device& device);

struct ProfileVersion {
  std::shared_ptr<const ServedProfile> served;  // Null until there is one.
  std::uint64_t generation = 0;                 // The daemon's; zero from a database or a file.
  std::uint64_t database_stamp = 0;
  // Of one measured on this host: how it came, and the number of CPUs to which `served` was fitted.
  std::shared_ptr<const ServedProfile> unfitted;
  int cpus = 0;
};

// Where profiles come from. Threads may share it, and call it without the state mutex.
class Source {
 public:
  virtual ~Source() = default;

  // Returns `known` itself while that is current. Throws Error.
  virtual ProfileVersion fetch(const DeviceKey& key, const ProfileVersion& known) = 0;

  // The admin's limits, for a caller without a profile. Unset if a daemon has yet to tell them.
  virtual std::optional<Policy> limits(const Device& /*device*/) const { return Policy{}; }
};

// At most one path is set. With none, the environment decides.
struct SourceOptions {
  std::string socket;
  std::string database;
  std::string profile;
  Seconds timeout{2};
};

std::unique_ptr<Source> open_source(const SourceOptions& options);

}  // namespace copyplan::client
