#include "intercept/record/job.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

namespace copyplan::intercept::record {
namespace {

constinit std::atomic<Tables*> mapped_tables{};
constinit pthread_once_t tables_opened = PTHREAD_ONCE_INIT;
constinit pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit ProcessRow* process_row = nullptr;
constinit bool process_is_counted = false;
[[gnu::tls_model("initial-exec")]] constinit thread_local bool is_visiting = false;

Tables* map_tables(const char* path) {
  const int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  struct stat file {};
  const bool fits = fstat(descriptor, &file) == 0 && file.st_size == static_cast<off_t>(sizeof(Tables));
  void* const mapped =
      fits ? mmap(nullptr, sizeof(Tables), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
  close(descriptor);
  if (mapped == MAP_FAILED) return nullptr;
  if (static_cast<Tables*>(mapped)->size == sizeof(Tables)) return static_cast<Tables*>(mapped);
  munmap(mapped, sizeof(Tables));
  return nullptr;
}

void become_new_process() {
  process_mutex = PTHREAD_MUTEX_INITIALIZER;
  process_row = nullptr;
  process_is_counted = false;
}

void open_tables() {
  const KeptErrno kept;
  const char* const path = secure_getenv(tables_variable);
  Tables* const mapped = path ? map_tables(path) : nullptr;
  if (!mapped) return;
  ++mapped->programs;
  pthread_atfork(nullptr, nullptr, become_new_process);
  mapped_tables = mapped;
}

// Now, since the program may clear its environment or give up its rights. No hook relies on this having run.
[[gnu::constructor]] void enter_traced_process() { pthread_once(&tables_opened, open_tables); }

bool has_tables() {
  if (!mapped_tables) enter_traced_process();
  return mapped_tables != nullptr;
}

}  // namespace

Tables& tables() { return *mapped_tables; }

Visit::Visit() : records_{!is_visiting && has_tables()} {
  if (records_) is_visiting = true;
}

Visit::~Visit() {
  if (records_) is_visiting = false;
}

ProcessLock::ProcessLock() { pthread_mutex_lock(&process_mutex); }
ProcessLock::~ProcessLock() { pthread_mutex_unlock(&process_mutex); }

ProcessRow* own_process_row() {
  if (process_is_counted) return process_row;
  process_is_counted = true;
  const auto index = static_cast<std::size_t>(tables().process_count++);
  if (index >= tables().processes.size()) return nullptr;
  process_row = &tables().processes[index];
  process_row->id = getpid();
  store(process_row->name, program_invocation_short_name);
  return process_row;
}

std::uint8_t device_index(Api api, std::string_view name, const std::array<unsigned char, 16>& uuid) {
  const std::string_view uuid_bytes{reinterpret_cast<const char*>(uuid.data()), uuid.size()};
  const std::uint64_t key = mix(mix(static_cast<std::uint64_t>(api), name), uuid_bytes);
  return static_cast<std::uint8_t>(index_in(tables().devices, key, [&](DeviceRow& row) {
    row.api = api;
    store(row.name, name);
    row.uuid = uuid;
  }));
}

}  // namespace copyplan::intercept::record
