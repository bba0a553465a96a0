#include "intercept/record/job.hpp"

#include <unistd.h>

#include "intercept/preload/process.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept::record {
namespace {

constinit std::atomic<Tables*> mapped_tables{};
constinit pthread_once_t tables_opened = PTHREAD_ONCE_INIT;
constinit pthread_mutex_t process_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit ProcessRow* process_row = nullptr;
constinit bool process_is_counted = false;

void become_new_process() {
  process_mutex = PTHREAD_MUTEX_INITIALIZER;
  process_row = nullptr;
  process_is_counted = false;
}

void open_tables() {
  const KeptErrno kept;
  auto* const mapped = static_cast<Tables*>(map_job_file(tables_variable, sizeof(Tables)));
  if (!mapped || mapped->size != sizeof(Tables)) return;
  ++mapped->programs;
  mapped->under_run += reroutes() ? 1 : 0;
  pthread_atfork(nullptr, nullptr, become_new_process);
  mapped_tables = mapped;
}

// Now, since the program may clear its environment or give up its rights. No hook relies on this having run.
[[gnu::constructor]] void enter_traced_process() { pthread_once(&tables_opened, open_tables); }

}  // namespace

bool is_on() {
  if (!mapped_tables) enter_traced_process();
  return mapped_tables != nullptr;
}

Tables& tables() { return *mapped_tables; }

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
