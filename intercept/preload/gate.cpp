#include "intercept/preload/gate.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace copyplan::intercept {
namespace {

// Below this, waking the helpers takes most of what they could save.
constexpr std::size_t least_to_reroute = std::size_t{512} << 10;

constinit Settings known_settings;
constinit pthread_once_t settings_read = PTHREAD_ONCE_INIT;
constinit std::array<char, PATH_MAX> rerouter_path{};
constinit std::atomic<void*> rerouter{};
constinit std::atomic<pid_t> loaded_by{0};
constinit std::atomic<bool> load_failed{false};
[[gnu::tls_model("initial-exec")]] constinit thread_local bool in_a_hook = false;

Counters* map_counters(const char* path) {
  const int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  struct stat file {};
  const bool fits = fstat(descriptor, &file) == 0 && file.st_size >= static_cast<off_t>(sizeof(Counters));
  void* const mapped =
      fits ? mmap(nullptr, sizeof(Counters), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  return mapped == MAP_FAILED ? nullptr : static_cast<Counters*>(mapped);
}

// Now, because LD_PRELOAD may hold a relative path and the program may change its directory.
void locate_rerouter() {
  const char* const ours = our_path();
  const char* const slash = ours ? std::strrchr(ours, '/') : nullptr;
  std::array<char, PATH_MAX> folder{};
  if (!slash || (ours[0] != '/' && !getcwd(folder.data(), folder.size()))) return;
  const int length =
      std::snprintf(rerouter_path.data(), rerouter_path.size(), "%s%s%.*s/libcopyplan-reroute.so",
                    folder.data(), folder[0] ? "/" : "", static_cast<int>(slash - ours), ours);
  if (length >= PATH_MAX) rerouter_path[0] = 0;
}

void read_settings() {
  const KeptErrno kept;
  const char* const forced = secure_getenv("COPYPLAN_RUN_FORCE");
  known_settings.forced = forced && std::strcmp(forced, "1") == 0;
  if (const char* const path = secure_getenv(counters_variable)) known_settings.counters = map_counters(path);
  if (known_settings.counters) ++known_settings.counters->processes;
  if (!known_settings.counters && !known_settings.forced) ignored_below = least_to_reroute;
  known_settings.real_dlsym = [](void* handle, const char* name) { return libc_dlsym()(handle, name); };
  locate_rerouter();
}

// A program that never copies must still be counted as entered. No hook relies on this having run.
[[gnu::constructor]] void enter_process() { settings(); }

// It takes no lock of its own, as the caller may be a constructor that holds the loader's.
void* load_rerouter() {
  const Settings& known = settings();
  void* const handle = rerouter_path[0] ? dlopen(rerouter_path.data(), RTLD_NOW | RTLD_LOCAL) : nullptr;
  void* const start = handle ? libc_dlsym()(handle, "copyplan_reroute_start") : nullptr;
  if (!start) {
    dlerror();
    load_failed = true;
    return nullptr;
  }
  reinterpret_cast<decltype(&copyplan_reroute_start)>(start)(&known);
  loaded_by = getpid();
  return rerouter = handle;
}

}  // namespace

constinit std::atomic<std::size_t> ignored_below{0};

const Settings& settings() {
  pthread_once(&settings_read, read_settings);
  return known_settings;
}

Visit::Visit() : nested_{in_a_hook} { in_a_hook = true; }
Visit::~Visit() { in_a_hook = nested_; }

bool Visit::admits(std::size_t bytes) const {
  if (nested_) return false;
  if (bytes >= (settings().forced ? 1 : least_to_reroute)) return true;
  settings().count_left(Reason::too_small, bytes);
  return false;
}

void* find_in_rerouter(const char* name, std::atomic<void*>& cache) {
  const KeptErrno kept;
  if (load_failed || (!rerouter && !load_rerouter()) || loaded_by != getpid()) return nullptr;
  if (!cache) cache = libc_dlsym()(rerouter, name);
  if (!cache) dlerror();
  return cache;
}

}  // namespace copyplan::intercept
