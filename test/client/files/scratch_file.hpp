#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <vector>

namespace files_test {

// A temporary file, open for reading and writing, that goes with this object.
class ScratchFile {
 public:
  explicit ScratchFile(const std::vector<unsigned char>& content = {})
      : path_{std::filesystem::temp_directory_path() / "copyplan-XXXXXX"},
        descriptors_{mkstemp(path_.data())} {
    if (pwrite(descriptor(), content.data(), content.size(), 0) != std::ssize(content))
      throw std::runtime_error{"cannot write " + path_};
  }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile() {
    for (const int open : descriptors_) close(open);
    unlink(path_.c_str());
  }

  int descriptor() const { return descriptors_.front(); }
  int reopened(int flags) { return descriptors_.emplace_back(open(path_.c_str(), flags)); }

  std::vector<unsigned char> content() const {
    std::vector<unsigned char> all(std::filesystem::file_size(path_));
    if (pread(descriptor(), all.data(), all.size(), 0) != std::ssize(all))
      throw std::runtime_error{"cannot read " + path_};
    return all;
  }

 private:
  std::string path_;
  std::vector<int> descriptors_;
};

}  // namespace files_test
