#pragma once

#include <doctest/doctest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "service/health/checks.hpp"

// A sound GPU and a fake host, for tests to spoil one thing at a time.
namespace copyplan::patients {

using namespace std::chrono_literals;

inline constexpr Bytes reading_bytes = 100'000'000;

inline Overlap overlap_taking(Seconds together) {
  return {.strategy = pinned_copy,
          .bytes = reading_bytes,
          .copy_alone = 2ms,
          .partner_alone = 2ms,
          .together = together};
}

inline Readings readings_at(double gigabytes_per_second, int generation = 5) {
  const Seconds time{0.1 / gigabytes_per_second};
  return {.strategy = pinned_copy,
          .bytes = reading_bytes,
          .upload = time,
          .download = time,
          .link = {generation, 16, 5, 16},
          .overlaps = {overlap_taking(2.1ms)}};
}

inline Profile sound_profile(int ordinal = 0) {
  const std::string number = std::to_string(ordinal);
  return {.device = {.id = "cuda-" + number,
                     .ordinal = ordinal,
                     .name = "Made-up GPU",
                     .pci_address = "0000:3" + number + ":00.0",
                     .numa_node = 0,
                     .fingerprint = {.driver = "1", .link = "PCIe 5 x16"}},
          .measured_at = Timestamp{1000s},
          .ring_bytes = 32 * MiB,
          .readings = readings_at(50)};
}

inline DeviceRecord record_of(const Profile& profile, Basis basis = Basis::measured,
                              const std::string& reason = {}) {
  return {{.device = profile.device,
           .state = DeviceState::ready,
           .profile = ProfileSummary{1, profile.measured_at, profile.effort, basis, reason}},
          std::make_shared<const ServedProfile>(ServedProfile{profile, basis, reason}),
          {{profile.measured_at, profile.effort, basis == Basis::imported, profile.device.fingerprint,
            profile.readings}}};
}

inline SpotCheck measured(const Readings& readings) { return {SpotCheck::Result::measured, {}, readings}; }

inline bool holds(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

class FakeHost {
 public:
  FakeHost() : root_{(std::filesystem::temp_directory_path() / "copyplan-host-XXXXXX").string()} {
    REQUIRE(mkdtemp(root_.data()) != nullptr);
  }
  ~FakeHost() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }
  FakeHost(const FakeHost&) = delete;
  FakeHost& operator=(const FakeHost&) = delete;

  void write(const std::string& path, const std::string& text) const {
    const std::filesystem::path file = root_ + '/' + path;
    std::filesystem::create_directories(file.parent_path());
    std::ofstream{file} << text << '\n';
  }

  // A Gen5 x16 card under its port, linked from the bus as in sysfs.
  void plug(const Device& device, const std::string& speed_now,
            const std::string& port_speed = "32.0") const {
    const std::string port = "sys/devices/pci0000:00/port" + std::to_string(device.ordinal) + '/';
    const std::string card = port + device.pci_address + '/';
    write(port + "max_link_speed", port_speed + " GT/s PCIe");
    write(card + "max_link_speed", "32.0 GT/s PCIe");
    write(card + "current_link_speed", speed_now + " GT/s PCIe");
    for (const auto& file : {port + "max", card + "max", card + "current"}) write(file + "_link_width", "16");
    const std::filesystem::path link = root_ + "/sys/bus/pci/devices/" + device.pci_address;
    std::filesystem::create_directories(link.parent_path());
    if (!std::filesystem::is_symlink(link)) std::filesystem::create_symlink("../../../../" + card, link);
  }

  // The same card in a slot of this speed, with the two ports of a switch of its own above the GPU.
  void plug_with_switch(const Device& device, const std::string& slot_speed) const {
    std::string folder = "sys/devices/pci0000:00/";
    const auto add = [&](const std::string& name, const char* vendor, const std::string& now,
                         const std::string& most) {
      folder += name + '/';
      write(folder + "vendor", vendor);
      write(folder + "current_link_speed", now + " GT/s PCIe");
      write(folder + "max_link_speed", most + " GT/s PCIe");
      for (const char* when : {"current", "max"}) write(folder + when + "_link_width", "16");
    };
    add("port", "0x1022", slot_speed, slot_speed);
    add("upstream", "0x1002", slot_speed, "32.0");
    add("downstream", "0x1002", "32.0", "32.0");
    add(device.pci_address, "0x1002", "32.0", "32.0");
    std::filesystem::create_directories(root_ + "/sys/bus/pci/devices");
    std::filesystem::create_symlink("../../../../" + folder,
                                    root_ + "/sys/bus/pci/devices/" + device.pci_address);
  }

  HostFacts read(const std::vector<Device>& devices = {sound_profile().device},
                 const std::string& icd_vendors = {}) const {
    return read_host(root_, devices, icd_vendors);
  }

 private:
  std::string root_;
};

}  // namespace copyplan::patients
