#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace copyplan {

// A folder that is removed with this. Its path is short enough for a socket.
class Scratch {
 public:
  Scratch() {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  void write(const std::string& name, const std::string& text) const { std::ofstream{*this / name} << text; }
  std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream{*this / name}.rdbuf();
    return text.str();
  }

 private:
  std::string path_ = "/tmp/copyplan-XXXXXX";
};

}  // namespace copyplan
