#include "planner/model/device.hpp"

#include <tuple>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace copyplan {
namespace {

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

// lspci leaves the domain out, and nvidia-smi gives it eight digits.
bool same_pci_address(std::string_view address, std::string_view typed) {
  if (address.empty()) return false;
  if (typed.size() == address.size() + 4 && typed.starts_with("0000")) typed.remove_prefix(4);
  return address == typed || (address.starts_with("0000:") && address.substr(5) == typed);
}

bool answers_to(const Device& device, std::string_view word) {
  if (word == label_of(device) || word == name_of(device.api) || word == normalise_word(device.id))
    return true;
  if (word.starts_with("gpu_") || word.starts_with("mig_")) word.remove_prefix(4);
  return (!device.uuid.empty() && word == normalise_word(device.uuid)) ||
         same_pci_address(device.pci_address, word);
}

[[noreturn]] void refuse_selector(std::span<const Device> devices, std::string_view selector) {
  std::string known = devices.empty() ? "there are no devices" : "the devices are ";
  for (const Device& device : devices) {
    known += fmt::format("{}{} ({})", &device == devices.data() ? "" : ", ", label_of(device),
                         printable(device.name));
  }
  const std::string word = normalise_word(selector);
  const std::size_t colon = word.find(':');
  const bool bad_ordinal = colon != std::string::npos && from_name<Api>(word.substr(0, colon)) &&
                           !is_number(word.substr(colon + 1));
  if (bad_ordinal || is_number(word)) {
    throw Exception{Failure::bad_input,
                    fmt::format("bad device {}: write it as cuda:0, opencl:1, a UUID or a PCI address; {}",
                                in_quotes(selector), known)};
  }
  throw Exception{
      Failure::no_such_device,
      selector.empty() ? known : fmt::format("no such device {}; {}", in_quotes(selector), known)};
}

}  // namespace

std::size_t select_device(std::span<const Device> devices, std::string_view selector) {
  const std::string word = normalise_word(selector);
  const auto rank = [](const Device& device) {
    return std::tuple{device.kind == DeviceKind::cpu, &traits(device.api), device.ordinal};
  };
  const Device* chosen = nullptr;
  for (const Device& device : devices) {
    if ((word.empty() || answers_to(device, word)) && (chosen == nullptr || rank(device) < rank(*chosen))) {
      chosen = &device;
    }
  }
  if (chosen == nullptr) refuse_selector(devices, selector);
  return static_cast<std::size_t>(chosen - devices.data());
}

bool same_card(const Device& a, const Device& b) {
  return a.id == b.id || (!a.uuid.empty() && a.uuid == b.uuid) ||
         (!a.pci_address.empty() && a.pci_address == b.pci_address);
}

std::vector<Device> gpu_cards(std::span<const Device> devices) {
  const bool any_discrete = std::ranges::count(devices, DeviceKind::gpu, &Device::kind) > 0;
  const DeviceKind counted = any_discrete ? DeviceKind::gpu : DeviceKind::integrated;
  std::vector<Device> cards;
  for (const ApiTraits& row : apis) {
    for (const Device& device : devices) {
      const auto is_this = [&](const Device& card) { return same_card(card, device); };
      if (device.api == row.api && device.kind == counted && std::ranges::none_of(cards, is_this))
        cards.push_back(device);
    }
  }
  return cards;
}

std::string describe_change(const Fingerprint& before, const Fingerprint& now) {
  std::string changes;
  const auto compare = [&](std::string_view what, const std::string& from, const std::string& to) {
    if (from == to) return;
    changes +=
        fmt::format("{}the {} changed from {} to {}", changes.empty() ? "" : "; ", what,
                    from.empty() ? "unknown" : printable(from), to.empty() ? "unknown" : printable(to));
  };
  compare("driver", before.driver, now.driver);
  compare("link", before.link, now.link);
  compare("CPU", before.cpu, now.cpu);
  compare("kernel", before.kernel, now.kernel);
  compare("probe version", std::to_string(before.probe_version), std::to_string(now.probe_version));
  return changes;
}

}  // namespace copyplan
