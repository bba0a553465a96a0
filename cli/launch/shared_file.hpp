#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <string>

namespace copyplan::cli {

// A file of zeroes, for a job's processes to count their copies in. Only this user can open it, and it is
// removed even if this process is killed.
class SharedFile {
 public:
  SharedFile(const char* name, std::size_t size);  // Throws failed.
  SharedFile(const SharedFile&) = delete;
  SharedFile& operator=(const SharedFile&) = delete;
  ~SharedFile();

  const std::string& path() const { return path_; }
  void* data() const { return mapping_; }

 private:
  bool create_in(const char* folder, const std::string& name);
  void start_remover();

  std::size_t size_;
  std::string path_;
  void* mapping_ = nullptr;
  pid_t remover_ = -1;
  int lifeline_ = -1;  // The remover acts when this pipe closes.
};

// The SharedFile of the `run` or `trace` that this process is inside, if the variable names one.
std::shared_ptr<void> enclosing_file(const char* variable, std::size_t size);

}  // namespace copyplan::cli
