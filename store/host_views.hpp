#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/host_identity.hpp"
#include "store/records.hpp"

namespace copyplan {

// What a discovery found under one identity.
struct HostView {
  StoredHost host;
  std::string drivers;  // HostIdentity::drivers at the time.
  bool operator==(const HostView&) const = default;
};

// DATABASE.hosts: a file for each identity that has used the database, whose own tables hold only the last
// discovery. It is a cache, so a file that cannot be read counts as missing.
class HostViews {
 public:
  explicit HostViews(const std::string& database_path);

  const std::string& folder() const { return folder_; }
  bool in_use() const;

  std::optional<HostView> find(const HostIdentity& identity) const;
  // The CUDA devices that CUDA_VISIBLE_DEVICES leaves of those that were found without it.
  std::optional<HostView> derive(const HostIdentity& identity) const;
  // Whatever devices they could see.
  std::vector<HostView> of_same_host(const HostIdentity& identity) const;

  // Throws StoreError.
  void write(const HostIdentity& identity, const HostView& view) const;
  void remove_all() const;

 private:
  std::string path_of(const HostIdentity& identity) const;

  std::string folder_;
};

}  // namespace copyplan
