#include "cli/launch/launch.hpp"

#include <elf.h>
#include <link.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include <fmt/core.h>

namespace copyplan::cli {
namespace {

// The kernel's limits.
constexpr int most_interpreters = 5;
constexpr std::size_t longest_script_line = 256;

bool is_executable_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0;
}

std::string found_on_path(const std::string& program) {
  if (program.find('/') != std::string::npos) return program;
  const char* path = secure_getenv("PATH");
  std::istringstream folders{std::string{path != nullptr ? path : "/bin:/usr/bin"} + ':'};
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string candidate = std::filesystem::path{folder} / program;
    if (is_executable_file(candidate)) return candidate;
  }
  return {};
}

// Zeroes stand for whatever lies past the end.
template <class Record>
Record record_at(std::ifstream& file, std::uint64_t offset) {
  Record record{};
  file.clear();
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string text_at(std::ifstream& file, std::uint64_t offset) {
  const auto bytes = record_at<std::array<char, longest_script_line>>(file, offset);
  return {bytes.data(), strnlen(bytes.data(), bytes.size())};
}

// Empty unless the file is a script.
std::string interpreter_of(std::ifstream& file) {
  const std::string start = text_at(file, 0);
  if (!start.starts_with("#!")) return {};
  std::istringstream words{start.substr(2, start.find('\n') - 2)};
  std::string interpreter;
  words >> interpreter;
  if (!interpreter.ends_with("/env")) return interpreter;
  for (std::string word; words >> word;) {
    if (word != "-S") return word.starts_with('-') ? interpreter : found_on_path(word);
  }
  return interpreter;
}

// The loader ignores LD_PRELOAD for a program that gains privileges as it starts.
const char* privilege_of(const std::string& path) {
  struct stat file {};
  struct statvfs mount {};
  if (stat(path.c_str(), &file) != 0 || statvfs(path.c_str(), &mount) != 0) return nullptr;
  if ((mount.f_flag & ST_NOSUID) != 0 || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1) return nullptr;
  if ((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) return "is setuid";
  if ((file.st_mode & S_ISGID) != 0 && (file.st_mode & S_IXGRP) != 0 && file.st_gid != getgid())
    return "is setgid";
  if (getuid() != 0 && getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    return "has file capabilities";
  return nullptr;
}

bool is_glibc_loader(const std::filesystem::path& path) {
  const std::string name = path.filename();
  return name.starts_with("ld-linux") || name.starts_with("ld64.so") || name == "ld.so";
}

// Empty for a static program.
std::string loader_of(std::ifstream& file, const ElfW(Ehdr) & header) {
  for (std::uint64_t i = 0; i < header.e_phnum; ++i) {
    const auto segment = record_at<ElfW(Phdr)>(file, header.e_phoff + i * header.e_phentsize);
    if (segment.p_type == PT_INTERP) return text_at(file, segment.p_offset);
  }
  return {};
}

// Our library gives a shared AddressSanitizer its defaults, but the program's own take their place.
bool has_own_asan_defaults(std::ifstream& file, const ElfW(Ehdr) & header) {
  const auto section = [&](std::uint64_t index) {
    return record_at<ElfW(Shdr)>(file, header.e_shoff + index * header.e_shentsize);
  };
  for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
    if (section(i).sh_type != SHT_DYNSYM) continue;
    const auto table = section(section(i).sh_link);
    bool shared = false;
    bool defaults = false;
    file.seekg(static_cast<std::streamoff>(table.sh_offset));
    std::string name;
    for (std::uint64_t at = 0; at < table.sh_size && std::getline(file, name, '\0'); at += name.size() + 1) {
      shared = shared || name.starts_with("libasan.so") || name.starts_with("libclang_rt.asan");
      defaults = defaults || name == "__asan_default_options";
    }
    return shared && defaults;
  }
  return false;
}

std::optional<Obstacle> obstacle_in_binary(const std::string& path, std::ifstream& file) {
  if (const char* privilege = privilege_of(path)) return Obstacle{fmt::format("{} {}", path, privilege)};
  const auto header = record_at<ElfW(Ehdr)>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;

  std::ifstream self{"/proc/self/exe", std::ios::binary};
  const auto ours = record_at<ElfW(Ehdr)>(self, 0);
  if (header.e_ident[EI_CLASS] == ELFCLASS32) return Obstacle{path + " is a 32-bit program", true};
  if (self && header.e_machine != ours.e_machine) return Obstacle{path + " is for another processor", true};

  const std::string loader = loader_of(file, header);
  if (is_glibc_loader(loader.empty() ? path : loader)) {
    if (!has_own_asan_defaults(file, header)) return std::nullopt;
    return Obstacle{.reason = path + " has AddressSanitizer defaults of its own", .is_asan_check = true};
  }
  if (loader.empty()) return Obstacle{path + " is linked statically"};
  return Obstacle{fmt::format("{} uses another C library ({})", path, loader), true};
}

}  // namespace

std::optional<Obstacle> obstacle_in(const std::string& program) {
  std::string path = found_on_path(program);
  for (int depth = 0; depth <= most_interpreters && is_executable_file(path); ++depth) {
    std::ifstream file{path, std::ios::binary};
    if (std::string interpreter = interpreter_of(file); !interpreter.empty()) {
      path = std::move(interpreter);
      continue;
    }
    auto obstacle = obstacle_in_binary(path, file);
    if (obstacle && depth > 0) obstacle->reason.insert(0, "the script's interpreter ");
    return obstacle;
  }
  return std::nullopt;
}

bool has_symbol_table(const std::string& path) {
  std::ifstream file{path, std::ios::binary};
  const auto header = record_at<ElfW(Ehdr)>(file, 0);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
  for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
    if (record_at<ElfW(Shdr)>(file, header.e_shoff + i * header.e_shentsize).sh_type == SHT_SYMTAB)
      return true;
  }
  return false;
}

}  // namespace copyplan::cli
