#include "service/health/host.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "base/pci_slot.hpp"
#include "planner/model/readings.hpp"

namespace copyplan {
namespace {

namespace fs = std::filesystem;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n";
  const auto first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) - first + 1);
}

// The rest of the first line that starts with `label`.
std::string read_field(const fs::path& path, std::string_view label = {}) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return {};
  std::ifstream file{path};
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(label)) return std::string{trimmed(std::string_view{line}.substr(label.size()))};
  }
  return {};
}

template <class Number>
std::optional<Number> leading_number(std::string_view text) {
  Number number{};
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

LinkSpeed read_link(const fs::path& folder, const std::string& prefix) {
  const auto number = [&](const char* name) {
    return leading_number<int>(read_field(folder / (prefix + name))).value_or(0);
  };
  return {pcie_generation(number("_link_speed")), pcie_lanes(number("_link_width"))};
}

PciFacts read_pci(const fs::path& root, const std::string& address) {
  const fs::path bus = root / "sys/bus/pci/devices";
  std::error_code error;
  const fs::path folder = fs::canonical(bus / address, error);
  if (error == std::errc::no_such_file_or_directory) {
    return {.address = address, .missing = !fs::is_empty(bus, error) && !error};
  }
  if (error) return {.address = address};
  const fs::path card = card_end_of_slot(folder);
  return {.address = address,
          .now = read_link(card, "current"),
          .card = read_link(card, "max"),
          .port = read_link(card.parent_path(), "max")};
}

// From "0-1,4".
std::vector<int> parse_nodes(std::string_view list) {
  constexpr int most_nodes = 1024;  // The kernel's own limit.
  std::vector<int> nodes;
  while (!list.empty()) {
    const std::string_view span = list.substr(0, list.find(','));
    const auto first = leading_number<int>(span);
    const auto last = leading_number<int>(span.substr(span.find('-') + 1));
    if (!first || !last || *first < 0 || *last >= most_nodes) return {};
    for (int node = *first; node <= *last; ++node) nodes.push_back(node);
    list.remove_prefix(std::min(list.size(), span.size() + 1));
  }
  return nodes;
}

std::optional<Bytes> read_memlock(const fs::path& root) {
  const std::string limits = read_field(root / "proc/self/limits", "Max locked memory");
  return limits.starts_with("unlimited") ? no_memlock_limit : leading_number<Bytes>(limits);
}

// From "always [madvise] never".
std::string chosen_option(const std::string& options) {
  const auto open = options.find('[');
  const auto close = options.find(']', open);
  return close == std::string::npos ? "" : options.substr(open + 1, close - open - 1);
}

fs::path under(const fs::path& root, const fs::path& path) {
  return root == "/" ? path : root / path.relative_path();
}

IcdFile read_icd(const fs::path& root, const fs::path& path) {
  IcdFile icd{path.string(), read_field(under(root, path))};
  std::error_code error;
  icd.dangling = icd.library.starts_with('/') && !fs::exists(under(root, icd.library), error) && !error;
  return icd;
}

// As the loader does, takes a folder, one .icd file, or the name of a library.
std::optional<std::vector<IcdFile>> read_icds(const fs::path& root, const fs::path& source) {
  std::error_code error;
  if (source.extension() == ".icd") {
    const fs::path listed = "/etc/OpenCL/vendors" / source;
    return std::vector{read_icd(root, fs::exists(under(root, listed), error) ? listed : source)};
  }
  if (source.filename().string().find(".so") != std::string::npos) {
    return std::vector{IcdFile{"OCL_ICD_VENDORS", source.string()}};
  }
  std::vector<IcdFile> icds;
  for (fs::directory_iterator entry{under(root, source), error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    if (entry->path().extension() == ".icd")
      icds.push_back(read_icd(root, source / entry->path().filename()));
  }
  if (error && error != std::errc::no_such_file_or_directory) return std::nullopt;
  std::sort(icds.begin(), icds.end(), [](const IcdFile& a, const IcdFile& b) { return a.path < b.path; });
  return icds;
}

std::vector<std::string> find_opencl_libraries(const fs::path& root) {
  constexpr std::array drivers{"libnvidia-opencl.so.1", "libamdocl64.so",        "intel-opencl/libigdrcl.so",
                               "libpocl.so.2",          "libRusticlOpenCL.so.1", "libMesaOpenCL.so.1"};
  constexpr std::array folders{"/usr/lib/x86_64-linux-gnu",
                               "/usr/lib/aarch64-linux-gnu",
                               "/usr/lib64",
                               "/usr/lib",
                               "/usr/local/lib",
                               "/usr/local/nvidia/lib64",
                               "/opt/rocm/lib"};
  std::vector<std::string> found;
  for (const char* driver : drivers) {
    for (const char* folder : folders) {
      const fs::path path = fs::path{folder} / driver;
      std::error_code error;
      if (!fs::exists(under(root, path), error)) continue;
      found.push_back(path.string());
      break;
    }
  }
  return found;
}

}  // namespace

PciFacts HostFacts::pci_of(const Device& device) const {
  const auto found = std::ranges::find(pci, device.pci_address, &PciFacts::address);
  return found == pci.end() ? PciFacts{} : *found;
}

HostFacts read_host(const std::string& root_folder, std::span<const Device> devices,
                    const std::string& icd_vendors) {
  const fs::path root{root_folder};
  HostFacts host;
  for (const Device& device : devices) {
    // The address may come from a file, and must not lead out of the bus's folder.
    const std::string& address = device.pci_address;
    if (address.find(':') != std::string::npos && address.find('/') == std::string::npos) {
      host.pci.push_back(read_pci(root, address));
    }
  }
  host.numa_nodes = parse_nodes(read_field(root / "sys/devices/system/node/has_memory"));
  if (host.numa_nodes.empty())
    host.numa_nodes = parse_nodes(read_field(root / "sys/devices/system/node/online"));
  host.allowed_nodes = parse_nodes(read_field(root / "proc/self/status", "Mems_allowed_list:"));
  host.memlock = read_memlock(root);
  host.huge_pages = chosen_option(read_field(root / "sys/kernel/mm/transparent_hugepage/enabled"));
  host.huge_pages_refused = read_field(root / "proc/self/status", "THP_enabled:") == "0";
  host.icd_source = icd_vendors.empty() ? "/etc/OpenCL/vendors" : icd_vendors;
  host.icds = read_icds(root, host.icd_source);
  host.opencl_libraries = find_opencl_libraries(root);
  return host;
}

}  // namespace copyplan
