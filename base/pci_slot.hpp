#pragma once

#include <filesystem>

namespace copyplan {

// From a GPU's folder in sysfs to that of its card's end of the slot, whose parent is the slot's port. They
// differ on cards that have a PCIe switch inside: the GPU's own link then always shows full speed. Returns
// the path as it is if it does not exist.
std::filesystem::path card_end_of_slot(const std::filesystem::path& gpu);

}  // namespace copyplan
