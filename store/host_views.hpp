#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/records.hpp"

namespace copyplan {

// Tells apart those who may share a database and yet have different devices. A program and the command that
// it starts have the same identity. It loads no driver, and opens no device.
struct HostIdentity {
  std::string host;        // A digest of its name.
  std::string visibility;  // Of the device nodes that may be opened, and the variables that choose devices.
  std::optional<std::string>
      cuda_visible_devices;    // Not part of `visibility`, since we can apply it ourselves.
  std::string opencl_vendors;  // The loader's folder.

  // Reads the environment, so it is not for a thread that the program does not know of.
  static HostIdentity current();

  // Changes with what is in a fingerprint: drivers, links, CPU and kernel. A mere reboot leaves it alone.
  std::string drivers() const;
};

// Changes when a discovery might find something else: after a boot, or with other devices, drivers, driver
// variables or worker. It loads no driver, opens no device, and takes about a millisecond.
std::string host_stamp(const std::string& worker);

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
