#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "transfer/host/topology.hpp"

namespace copyplan::test {

// A folder that stands in for /.
class FakeRoot {
 public:
  FakeRoot() = default;
  FakeRoot(const FakeRoot&) = delete;
  FakeRoot& operator=(const FakeRoot&) = delete;
  ~FakeRoot() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories(std::filesystem::path{path_ + path}.parent_path());
    std::ofstream{path_ + path} << text << '\n';
  }
  const std::string& path() const { return path_; }
  Topology topology() const { return Topology{path_}; }

 private:
  std::string path_ =
      (std::filesystem::temp_directory_path() / ("copyplan-root-" + std::to_string(getpid()))).string();
};

}  // namespace copyplan::test
