#include "client/auto_probe.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <forward_list>
#include <system_error>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/file_descriptor.hpp"
#include "base/retry.hpp"
#include "client/source.hpp"
#include "store/records.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/host/topology.hpp"

namespace copyplan::client {
namespace {

// Ctrl-C has ended the command. It reaches the whole process group, so the caller is about to stop too.
struct Interrupted : Exception {
  Interrupted() : Exception{Failure::failed, "the probe was interrupted"} {}
};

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

// Runs the copyplan command, and returns its standard output. Its exit code and its standard error become
// an Exception.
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

namespace fs = std::filesystem;

// A stale profile goes on answering, so a device that cannot be probed now is not tried at every question.
constexpr std::chrono::seconds stale_retry_interval{60};

// Far longer than a quick probe, since the command may first wait for other processes' probes.
constexpr std::chrono::seconds command_timeout{300};

// Folders that last until the process exits.
class TemporaryFolders {
 public:
  ~TemporaryFolders() {
    std::error_code ignored;
    for (const auto& [owner, folder] : folders_) {
      if (owner == getpid()) fs::remove_all(folder, ignored);  // Forked children run destructors too.
    }
  }

  // Empty if none can be made.
  std::string make() {
    std::error_code ignored;
    for (const fs::path& parent :
         {fs::temp_directory_path(ignored), fs::path{"/tmp"}, fs::path{"/var/tmp"}}) {
      std::string folder = fs::absolute(parent / "copyplan-XXXXXX", ignored);
      if (parent.empty() || mkdtemp(folder.data()) == nullptr) continue;
      const std::scoped_lock lock{state_mutex()};
      return folders_.emplace_front(getpid(), folder).second;
    }
    return {};
  }

  bool holds(const fs::path& file) const {
    const std::scoped_lock lock{state_mutex()};
    return std::ranges::any_of(folders_, [&](const auto& each) { return file.parent_path() == each.second; });
  }

 private:
  std::forward_list<std::pair<pid_t, std::string>> folders_;
};

TemporaryFolders temporary_folders;

std::unique_ptr<void, int (*)(void*)> if_loaded(const char* library) {
  return {dlopen(library, RTLD_LAZY | RTLD_NOLOAD), dlclose};
}

// The ids of the devices on which this process has a context, since NVML may list the process by another
// number. Unset if that is not known. It neither loads nor initialises CUDA.
std::optional<std::string> devices_with_a_context() {
  const auto cuda = if_loaded("libcuda.so.1");
  const auto call = [&]<class... Arguments>(const char* name, Arguments... arguments) {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(cuda.get(), name));
    return function != nullptr && function(arguments...) == 0;
  };
  int count = 0;
  if (!cuda || !call("cuDeviceGetCount", &count)) return std::nullopt;
  int current = -1;
  call("cuCtxGetDevice", &current);
  std::string ids;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    unsigned flags = 0;
    int active = 0;
    call("cuDevicePrimaryCtxGetState", ordinal, &flags, &active);
    if (active != 0 || ordinal == current) ids += (ids.empty() ? "" : ",") + cuda::describe(ordinal).id;
  }
  // OpenCL's contexts do not show in CUDA.
  if (ids.empty() && if_loaded("libnvidia-opencl.so.1")) return std::nullopt;
  return ids;
}

}  // namespace

bool AutoProbe::discover() {
  if (discovered_) return false;
  // The database may have an answer even where no process can be started.
  const bool ran = maintain_database({"status"}, /*may_fail=*/true);
  discovered_ = true;
  return ran;
}

bool AutoProbe::probe_if_needed(const std::string& selector, const ServedProfile* served,
                                bool core_suffices) {
  if (!needs_probe(served, core_suffices)) return false;
  const bool answers = served != nullptr && (core_suffices || !served->profile.core_only);
  if (answers && !retry_is_due(served->profile.device.id)) return false;
  // The command probes what its question needs, and one about CPU time needs every curve.
  std::vector<std::string> question{"plan", "1", core_suffices ? "--goal=time" : "--goal=cpu"};
  const std::string& device = served != nullptr ? served->profile.device.id : selector;
  if (!device.empty()) question.push_back("--device=" + device);
  return maintain_database(question, /*may_fail=*/answers);
}

std::string AutoProbe::take_warning() {
  const std::scoped_lock lock{state_mutex()};
  if (warnings_.empty()) return {};
  std::string oldest = std::move(warnings_.front());
  warnings_.pop_front();
  return oldest;
}

bool AutoProbe::retry_is_due(const std::string& device_id) {
  const auto now = std::chrono::steady_clock::now();
  const std::scoped_lock lock{state_mutex()};
  if (now < next_retry_[device_id]) return false;
  next_retry_[device_id] = now + stale_retry_interval;
  return true;
}

bool AutoProbe::maintain_database(const std::vector<std::string>& arguments, bool may_fail) {
  try {
    while (const auto database = source_.database()) {
      std::vector<std::string> on_database = arguments;
      on_database.insert(on_database.end(), {"--json", "--db=" + *database});
      const Json source = run_command(std::move(on_database)).at("source");
      for (const Json& notice : source.value("notices", Json::array())) warn(notice.get<std::string>());
      if (!source.contains("storage_problem")) return true;
      move_to_temporary_database(*database, source.at("storage_problem").get<std::string>());
    }
    return false;
  } catch (const Interrupted&) {
    throw;
  } catch (const Exception&) {
    if (!may_fail) throw;
    return true;
  }
}

Json AutoProbe::run_command(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), command_);
  std::vector<std::string> environment = environment_;
  try {
    // First, so that it wins over an inherited one.
    if (const auto ids = devices_with_a_context())
      environment.insert(environment.begin(), "COPYPLAN_CALLER_DEVICES=" + *ids);
  } catch (const Exception&) {
    environment = environment_;  // This build has no CUDA. The command then looks at the process's mappings.
  }
  return parse_json(output_of(std::move(arguments), std::move(environment), command_timeout));
}

void AutoProbe::move_to_temporary_database(const std::string& database, const std::string& problem) {
  if (source_.database() != database) return;  // Another thread has moved it meanwhile.
  const std::string folder = temporary_folders.holds(database) ? "" : temporary_folders.make();
  if (folder.empty())
    throw Exception{Failure::not_ready,
                    "no profile can be stored, not even in a temporary folder: " + problem};
  const std::string copy = folder + "/copyplan.db";
  std::error_code ignored;  // There may be nothing to copy.
  fs::copy_file(database, copy, ignored);
  fs::permissions(copy, fs::perms::owner_write, fs::perm_options::add, ignored);
  source_.replace_database(copy);
  warn(problem +
       "; new profiles last only as long as this process. To keep them, set XDG_STATE_HOME or COPYPLAN_DB to "
       "a place that can be written");
}

void AutoProbe::warn(std::string warning) {
  const std::scoped_lock lock{state_mutex()};
  warnings_.push_back(std::move(warning));
}

}  // namespace copyplan::client
