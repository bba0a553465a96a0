#pragma once

#include <filesystem>
#include <fstream>
#include <string>

namespace copyplan {

inline std::string pci_id_in(const std::filesystem::path& file) {
  std::string id;
  std::ifstream{file} >> id;
  return id;
}

// AMD's boards and CPUs have the vendor 0x1022, so every bridge of 0x1002 is a card's, as amdgpu assumes too.
// Intel uses one vendor for both, so these are the ports of its Arc cards.
inline bool is_bridge_on_a_card(const std::filesystem::path& folder) {
  const std::string vendor = pci_id_in(folder / "vendor");
  if (vendor != "0x8086") return vendor == "0x1002";
  const std::string device = pci_id_in(folder / "device");
  return device.starts_with("0x4fa") || device.starts_with("0xe2f");
}

// From a GPU's folder in sysfs to that of its card's end of the slot, whose parent is the slot's port. They
// differ on cards that have a PCIe switch inside: the GPU's own link then always shows full speed. Returns
// the path as it is if it does not exist.
inline std::filesystem::path card_end_of_slot(const std::filesystem::path& gpu) {
  std::error_code absent;
  std::filesystem::path folder = std::filesystem::canonical(gpu, absent);
  if (absent) return gpu;
  const std::string vendor = pci_id_in(folder / "vendor");
  while (is_bridge_on_a_card(folder.parent_path()) && pci_id_in(folder.parent_path() / "vendor") == vendor)
    folder = folder.parent_path();
  return folder;
}

}  // namespace copyplan
