#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace copyplan {

// A 64-bit hash against accidents. Databases hold its values, so it can never change.
class Digest {
 public:
  // A change to one word always changes the value, as each step is one-to-one.
  void add(std::uint64_t word) { state_ = std::rotl((state_ ^ word) * 0x9e3779b97f4a7c15, 29); }
  void add_real(double number) { add(std::bit_cast<std::uint64_t>(number + 0.0)); }  // SQLite has no -0.
  void add(std::string_view text) {
    add(text.size());
    for (const char letter : text) add(static_cast<unsigned char>(letter));
  }

  std::uint64_t value() const { return state_; }

 private:
  std::uint64_t state_ = 0xcbf29ce484222325;
};

// These are for noticing that files have changed. A file that is missing adds nothing.
std::vector<std::string> paths_like(const std::string& pattern);

// At most a page, which is all that a file of /sys holds.
std::string start_of_file(const std::string& path);

// Its name, size and time of change.
void add_file_version(Digest& digest, const std::string& path);

std::string as_hex(const Digest& digest);

}  // namespace copyplan
