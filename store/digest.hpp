#pragma once

#include <glob.h>
#include <sys/stat.h>

#include <array>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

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
inline std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// At most a page, which is all that a file of /sys holds.
inline std::string start_of_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> text{};
  const std::size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

// Its name, size and time of change.
inline void add_file_version(Digest& digest, const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return;
  digest.add(path);
  digest.add(facts.st_size);
  digest.add(facts.st_ctim.tv_sec);
  digest.add(facts.st_ctim.tv_nsec);
}

inline std::string as_hex(const Digest& digest) { return fmt::format("{:016x}", digest.value()); }

}  // namespace copyplan
