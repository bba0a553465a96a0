#include "client/auto_probe.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <forward_list>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "client/forks.hpp"
#include "client/subprocess.hpp"
#include "store/records.hpp"
#include "transfer/cuda/api.hpp"

namespace copyplan::client {
namespace {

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
