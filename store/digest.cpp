#include "store/digest.hpp"

#include <glob.h>
#include <sys/stat.h>

#include <array>
#include <cstdio>

#include <fmt/core.h>

namespace copyplan {

std::vector<std::string> paths_like(const std::string& pattern) {
  glob_t found{};
  std::vector<std::string> paths;
  if (glob(pattern.c_str(), 0, nullptr, &found) == 0)
    paths.assign(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::string start_of_file(const std::string& path) {
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return {};
  std::array<char, 4096> text{};
  const std::size_t size = std::fread(text.data(), 1, text.size(), file);
  std::fclose(file);
  return {text.data(), size};
}

void add_file_version(Digest& digest, const std::string& path) {
  struct stat facts {};
  if (stat(path.c_str(), &facts) != 0) return;
  digest.add(path);
  digest.add(facts.st_size);
  digest.add(facts.st_ctim.tv_sec);
  digest.add(facts.st_ctim.tv_nsec);
}

std::string as_hex(const Digest& digest) { return fmt::format("{:016x}", digest.value()); }

}  // namespace copyplan
