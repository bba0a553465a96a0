#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "../support/scratch.hpp"
#include "base/file_descriptor.hpp"
#include "planner/model/profile.hpp"

namespace copyplan {

// A real copypland on two made-up devices, seen from outside.
class BenchDaemon {
 public:
  explicit BenchDaemon(const std::vector<Profile>& profiles);
  ~BenchDaemon();
  BenchDaemon(const BenchDaemon&) = delete;
  BenchDaemon& operator=(const BenchDaemon&) = delete;

  std::string socket_path() const { return folder_ / "s"; }
  pid_t pid() const { return pid_; }

  // Returns once it listens.
  void start();
  Seconds stop();

  // Orders a probe that never ends, and returns once it has begun.
  void begin_endless_probe();

  double resident_bytes() const;
  Seconds cpu_time() const;

 private:
  void write_host(bool hold) const;

  Scratch folder_;
  pid_t pid_ = -1;
};

// Blocking, and empty if nothing listens there.
FileDescriptor dial(const std::string& path);

}  // namespace copyplan
