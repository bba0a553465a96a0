#pragma once

#include <optional>
#include <string>

namespace copyplan::cli {

// Why the loader will not put our library into a program.
struct Obstacle {
  std::string reason;  // "/usr/bin/busybox is linked statically".
  // Its loader would complain of our library, or refuse to start it. Other programs ignore LD_PRELOAD.
  bool rejects_preload = false;
  // Only a check of AddressSanitizer's is in the way, which an option turns off.
  bool is_asan_check = false;
};

// Looks the program up as execvp does, and follows "#!". Nothing, too, if the file does not tell.
std::optional<Obstacle> obstacle_in(const std::string& program);

// False for a stripped file, and for one that is not ELF.
bool has_symbol_table(const std::string& path);

}  // namespace copyplan::cli
