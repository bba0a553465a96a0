#include "client/subprocess.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <system_error>

#include <fmt/core.h>

#include "base/retry.hpp"
#include "ipc/file_descriptor.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan::client {
namespace {

// Not a pipe, whose end would never come if another thread forked while its writing end was open. The
// number is above those of the standard streams, which the process may have closed.
FileDescriptor capture_file() {
  const FileDescriptor file{memfd_create("copyplan-output", MFD_CLOEXEC)};
  return FileDescriptor{fcntl(file.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

std::string captured_text(const FileDescriptor& file) {
  std::string text(std::max<off_t>(lseek(file.get(), 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), 0), 0));
  while (text.ends_with('\n')) text.pop_back();
  return text;
}

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& each) { return each.data(); });
  return pointers;
}

pid_t spawn(const std::vector<char*>& arguments, const std::vector<char*>& environment, int out, int err) {
  // A child gets the CPUs of the thread that starts it, which OpenMP may have bound to one core.
  cpu_set_t of_thread{};
  cpu_set_t of_process{};
  for (const int cpu : process_cpus()) CPU_SET(cpu, &of_process);
  const bool widened = sched_getaffinity(0, sizeof of_thread, &of_thread) == 0 &&
                       sched_setaffinity(0, sizeof of_process, &of_process) == 0;
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, out, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, err, STDERR_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  pid_t pid = -1;
  const int code = out < 0 || err < 0 ? EMFILE
                                      : posix_spawn(&pid, arguments[0], &files, nullptr, arguments.data(),
                                                    environment.data());
  posix_spawn_file_actions_destroy(&files);
  if (widened) sched_setaffinity(0, sizeof of_thread, &of_thread);
  if (code == 0) return pid;
  throw Exception{Failure::not_ready, fmt::format("there is no profile, and probing failed: {}: {}",
                                                  arguments[0], std::generic_category().message(code))};
}

}  // namespace

std::string output_of(std::vector<std::string> arguments, std::vector<std::string> environment,
                      std::chrono::seconds timeout) {
  const FileDescriptor out = capture_file();
  const FileDescriptor err = capture_file();
  const pid_t pid = spawn(null_terminated(arguments), null_terminated(environment), out.get(), err.get());
  int status = 0;  // It stays zero in a process that ignores SIGCHLD, where only the output tells.
  if (!succeeds_within(timeout, std::chrono::milliseconds{1},
                       [&] { return waitpid(pid, &status, WNOHANG) != 0; })) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
    throw Exception{Failure::not_ready,
                    fmt::format("there is no profile, and probing took over {} s", timeout.count())};
  }
  if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) throw Interrupted{};
  if (std::string output = captured_text(out); status == 0 && !output.empty()) return output;
  const auto failure = static_cast<Failure>(WIFEXITED(status) ? WEXITSTATUS(status) : 0);
  const std::string message = captured_text(err);
  throw Exception{failure >= Failure::failed && failure <= Failure::not_ready ? failure : Failure::failed,
                  message.empty() ? arguments[0] + " ended without an answer" : message};
}

}  // namespace copyplan::client
