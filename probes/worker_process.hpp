#pragma once

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstring>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"
#include "probes/job_json.hpp"

namespace copyplan {

inline constexpr std::size_t max_line_bytes = 32 * MiB;
inline constexpr std::size_t kept_output_bytes = 400;

// A running worker, in a process group of its own. The whole group is gone when this is.
class WorkerProcess {
 public:
  // `job` is the line that it reads. Throws failed if the program cannot be started.
  WorkerProcess(const std::string& program, std::string job, std::stop_token stop)
      : stop_{std::move(stop)}, unsent_{std::move(job) + '\n'} {
    std::array channel{-1, -1};
    std::array output{-1, -1};
    const bool opened = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel.data()) == 0 &&
                        pipe2(output.data(), O_CLOEXEC) == 0;
    const int code = opened ? spawn(program, channel[1], output[1]) : errno;
    channel_ = channel[0];
    output_ = output[0];
    for (const int theirs : {channel[1], output[1]}) {
      if (theirs >= 0) close(theirs);
    }
    if (code != 0) {
      release();
      throw Exception{Failure::failed,
                      fmt::format("cannot start the worker {}: {}", printable(program), std::strerror(code))};
    }
    fcntl(output_, F_SETFL, O_NONBLOCK);
  }

  ~WorkerProcess() { release(); }
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;

  // Its next line, or nothing once the deadline has passed. Throws failed if it ends or is stopped first.
  std::optional<std::string> next_line(std::chrono::steady_clock::time_point deadline) {
    std::size_t searched = 0;
    while (true) {
      if (stop_.stop_requested()) throw Exception{Failure::failed, "the worker was stopped"};
      if (const auto end = received_.find('\n', searched); end != std::string::npos) {
        std::string line = received_.substr(0, end);
        received_.erase(0, end + 1);
        return line;
      }
      searched = received_.size();
      if (searched > max_line_bytes) throw Exception{Failure::failed, "the worker's answer is too long"};
      if (std::chrono::steady_clock::now() > deadline) return std::nullopt;

      // Asked before reading, so that an answer which was sent just before the end is not missed.
      const auto ended = ending();
      if (exchange() || !ended) continue;
      read_output();
      while (last_output_.ends_with('\n')) last_output_.pop_back();
      throw Exception{Failure::failed,
                      fmt::format("the worker {}{}{}", *ended,
                                  last_output_.empty() ? "" : "; it printed: ", printable(last_output_))};
    }
  }

 private:
  int spawn(const std::string& program, int channel, int output) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    // By way of a higher number, in case this process has closed a standard stream and `channel` is one.
    const int parked = std::max({channel, output, job_descriptor}) + 1;
    posix_spawn_file_actions_adddup2(&files, channel, parked);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, parked, job_descriptor);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&files, job_descriptor + 1);

    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    // Not sigfillset, on which an old glibc's posix_spawn fails. Only ignored signals outlast an exec.
    for (int number = 1; number < NSIG; ++number) {
      struct sigaction action {};
      if (sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
        sigaddset(&signals, number);
    }
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    std::string name = program;
    std::string flag = "--job";
    const std::array<char*, 3> arguments{name.data(), flag.data(), nullptr};
    pid_t pid = -1;
    const int code = posix_spawn(&pid, program.c_str(), &files, &attributes, arguments.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (code == 0) pid_ = pid;
    return code;
  }

  // Waits a moment for the worker, and says whether more of its answer came.
  bool exchange() {
    const auto wanted = static_cast<short>(unsent_.empty() ? POLLIN : POLLIN | POLLOUT);
    std::array watched{pollfd{channel_ended_ ? -1 : channel_, wanted, 0},
                       pollfd{output_ended_ ? -1 : output_, POLLIN, 0}};
    poll(watched.data(), watched.size(), channel_ended_ ? 5 : 100);
    if (watched[1].revents != 0) read_output();
    if ((watched[0].revents & POLLOUT) != 0) {
      const ssize_t sent = send(channel_, unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (sent > 0) unsent_.erase(0, sent);
    }
    if (channel_ended_) return false;
    std::array<char, 65536> buffer{};
    const ssize_t got = recv(channel_, buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (got > 0) received_.append(buffer.data(), got);
    channel_ended_ = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    return got > 0;
  }

  void read_output() {
    std::array<char, 65536> buffer{};
    const ssize_t got = read(output_, buffer.data(), buffer.size());
    if (got == 0) output_ended_ = true;
    if (got <= 0) return;
    last_output_.append(buffer.data(), got);
    if (last_output_.size() > kept_output_bytes)
      last_output_.erase(0, last_output_.size() - kept_output_bytes);
  }

  // How it ended, if it has. It is left unreaped, so that its number still names its group.
  std::optional<std::string> ending() const {
    siginfo_t info{};
    if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) return "ended without an answer";
    if (info.si_pid == 0) return std::nullopt;
    if (info.si_code == CLD_EXITED) return fmt::format("exited with status {} and no answer", info.si_status);
    return fmt::format("died of signal {} ({})", info.si_status, strsignal(info.si_status));
  }

  void release() {
    if (pid_ > 0) {
      kill(-pid_, SIGKILL);
      // Unpinning gigabytes takes a while, and a process that is stuck in a driver may never go.
      const auto killed = std::chrono::steady_clock::now();
      while (waitpid(pid_, nullptr, WNOHANG) == 0) {
        if (std::chrono::steady_clock::now() - killed > Seconds{stop_.stop_requested() ? 1 : 20}) break;
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
      }
    }
    for (const int descriptor : {channel_, output_}) {
      if (descriptor >= 0) close(descriptor);
    }
  }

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
