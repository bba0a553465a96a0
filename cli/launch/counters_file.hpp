#pragma once

#include <sys/types.h>

#include <string>

#include "intercept/counters.hpp"

namespace copyplan::cli {

// The file that a job's processes count their copies in. Only this user can open it, and it is removed even
// if this process is killed.
class CountersFile {
 public:
  CountersFile();  // Throws failed.
  CountersFile(const CountersFile&) = delete;
  CountersFile& operator=(const CountersFile&) = delete;
  ~CountersFile();

  const std::string& path() const { return path_; }
  const intercept::Counters& counters() const { return *static_cast<const intercept::Counters*>(mapping_); }

 private:
  bool create_in(const char* folder);
  void start_remover();

  std::string path_;
  void* mapping_ = nullptr;
  pid_t remover_ = -1;
  int lifeline_ = -1;  // The remover acts when this pipe closes.
};

}  // namespace copyplan::cli
