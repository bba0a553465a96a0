#include "transfer/host/topology.hpp"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace copyplan {
namespace {

cpu_set_t mask_of(pid_t thread) {
  cpu_set_t mask{};
  if (sched_getaffinity(thread, sizeof mask, &mask) != 0) CPU_ZERO(&mask);
  return mask;
}

void add_threads(cpu_set_t& all) {
  const std::unique_ptr<DIR, int (*)(DIR*)> threads{opendir("/proc/self/task"), closedir};
  if (!threads) return;
  while (const dirent* entry = readdir(threads.get())) {
    const pid_t thread = std::atoi(entry->d_name);
    if (thread == 0) continue;
    const cpu_set_t mask = mask_of(thread);
    CPU_OR(&all, &all, &mask);
  }
}

// Wheels bring their own, renamed and hidden from dlsym's default search.
std::vector<std::string> loaded_copies_of_libgomp() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
        if (std::string_view{object->dlpi_name}.find("libgomp") != std::string_view::npos)
          static_cast<std::vector<std::string>*>(found)->emplace_back(object->dlpi_name);
        return 0;
      },
      &paths);
  return paths;
}

template <class Function>
Function* function_in(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

std::vector<cpu_set_t> places_of(const std::string& runtime) {
  const std::unique_ptr<void, int (*)(void*)> library{dlopen(runtime.c_str(), RTLD_LAZY | RTLD_NOLOAD),
                                                      dlclose};
  // LLVM's runtime may go by this name too. It binds only as it starts its threads, and asking would start
  // it.
  if (!library || dlsym(library.get(), "__kmpc_fork_call") != nullptr) return {};
  auto* count = function_in<int()>(library.get(), "omp_get_num_places");
  auto* size_of = function_in<int(int)>(library.get(), "omp_get_place_num_procs");
  auto* cpus_of = function_in<void(int, int*)>(library.get(), "omp_get_place_proc_ids");
  if (count == nullptr || size_of == nullptr || cpus_of == nullptr) return {};
  std::vector<cpu_set_t> places(count());
  for (int place = 0; place < std::ssize(places); ++place) {
    CpuList cpus(size_of(place));
    cpus_of(place, cpus.data());
    for (const int cpu : cpus) CPU_SET(cpu, &places[place]);
  }
  return places;
}

// A runtime's places never change. Asking takes the loader's lock, which a copy that holds a stream must not.
std::vector<cpu_set_t> remembered_places_of(const std::string& runtime) {
  static std::mutex mutex;
  static std::map<std::string, std::vector<cpu_set_t>> known;
  if (const std::unique_lock lock{mutex, std::try_to_lock}; lock && known.contains(runtime))
    return known[runtime];
  auto places = places_of(runtime);
  // Neither waits for the mutex, which a forked child may find locked for ever.
  if (const std::unique_lock lock{mutex, std::try_to_lock}; lock) known[runtime] = places;
  return places;
}

// With OMP_PROC_BIND, GNU's runtime binds the main thread to the first place as it is loaded, long before it
// has threads on the others. It takes its places from the mask that it found.
void add_openmp_places(cpu_set_t& all, const cpu_set_t& main_thread) {
  for (const std::string& runtime : loaded_copies_of_libgomp()) {
    const std::vector<cpu_set_t> places = remembered_places_of(runtime);
    // Otherwise the mask has been set since, on purpose.
    if (places.empty() || !CPU_EQUAL(&places.front(), &main_thread)) continue;
    for (const cpu_set_t& place : places) CPU_OR(&all, &all, &place);
  }
}

}  // namespace

CpuList process_cpus() {
  const cpu_set_t main_thread = mask_of(getpid());
  cpu_set_t all = main_thread;
  if (CPU_COUNT(&all) < sysconf(_SC_NPROCESSORS_ONLN)) {
    add_threads(all);
    add_openmp_places(all, main_thread);
  }
  CpuList cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &all)) cpus.push_back(cpu);
  }
  return cpus;
}

}  // namespace copyplan
