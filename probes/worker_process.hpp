#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <stop_token>
#include <string>

namespace copyplan {

// A running worker, in a process group of its own. The whole group is gone when this is.
class WorkerProcess {
 public:
  // `job` is the line that it reads. Throws failed if the program cannot be started.
  WorkerProcess(const std::string& program, std::string job, std::stop_token stop);
  ~WorkerProcess();
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  // Its next line, or nothing once the deadline has passed. Throws failed if it ends or is stopped first.
  std::optional<std::string> next_line(std::chrono::steady_clock::time_point deadline);

 private:
  int spawn(const std::string& program, int channel, int output);
  bool exchange();
  void read_output();
  std::optional<std::string> ending() const;
  void release();

  std::stop_token stop_;
  pid_t pid_ = -1;
  int channel_ = -1;
  int output_ = -1;  // Its standard output and error.
  bool channel_ended_ = false;
  bool output_ended_ = false;
  std::string unsent_;
  std::string received_;
  std::string last_output_;
};

}  // namespace copyplan
