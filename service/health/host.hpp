#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planner/model/device.hpp"

namespace copyplan {

// Zero means unknown.
struct LinkSpeed {
  int generation = 0;
  int width = 0;
  bool known() const { return generation > 0 && width > 0; }
  bool reaches(LinkSpeed other) const { return generation >= other.generation && width >= other.width; }
  bool operator==(const LinkSpeed&) const = default;
};

struct PciFacts {
  std::string address;
  bool missing = false;  // The bus lists other devices, and not this one.
  LinkSpeed now;         // Which may be an idle link's.
  LinkSpeed card;
  LinkSpeed port;  // The most that the slot offers.
};

struct IcdFile {
  std::string path;
  std::string library;
  bool dangling = false;  // It names its library by a path that does not exist.
};

inline constexpr Bytes no_memlock_limit = std::numeric_limits<Bytes>::max();

// What sysfs, proc and etc say. Whatever could not be read is empty or unset.
struct HostFacts {
  std::string why_unread;  // Set if nothing was read on purpose.
  std::vector<PciFacts> pci;
  std::vector<int> numa_nodes;     // Those with memory.
  std::vector<int> allowed_nodes;  // Those whose memory this process may use.
  std::optional<Bytes> memlock;
  std::string huge_pages;           // "always", "madvise" or "never".
  bool huge_pages_refused = false;  // For this process, whatever the host's setting.
  std::string icd_source;           // Where the OpenCL loader looks.
  std::optional<std::vector<IcdFile>> icds;
  std::vector<std::string> opencl_libraries;  // Paths of the drivers that are installed.

  PciFacts pci_of(const Device& device) const;
};

// `root` is "/" but in tests. `icd_vendors` is the value of OCL_ICD_VENDORS, if it has one.
HostFacts read_host(const std::string& root, std::span<const Device> devices,
                    const std::string& icd_vendors = {});

}  // namespace copyplan
