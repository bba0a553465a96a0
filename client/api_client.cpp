#include <algorithm>
#include <atomic>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/parse.hpp"
#include "client/boundary.hpp"
#include "client/profile_cache.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/host/topology.hpp"
#include "transfer/opencl/api.hpp"

struct copyplan_client {
  std::shared_ptr<copyplan::client::ProfileCache> client;
};

namespace copyplan::client {
namespace {

thread_local std::string taken_warning;

Seconds interval_from(double seconds, const char* name) {
  constexpr double by_default = 2;
  constexpr double shortest = 0.001;
  constexpr double longest = 86400;
  if (seconds == 0) return Seconds{by_default};
  if (seconds >= shortest && seconds <= longest) return Seconds{seconds};
  throw Exception{Failure::bad_input,
                  fmt::format("{} is {}, and must be from {} to {}", name, seconds, shortest, longest)};
}

copyplan_client* open_client(const copyplan_client_options& options) {
  const SourceOptions source{std::string{text_of(options.socket)}, std::string{text_of(options.database)},
                             std::string{text_of(options.profile)},
                             interval_from(options.timeout_seconds, "timeout_seconds")};
  if (int{!source.socket.empty()} + int{!source.database.empty()} + int{!source.profile.empty()} > 1) {
    throw Exception{Failure::bad_input, "name at most one of socket, database and profile"};
  }
  std::optional<Seconds> period;
  if (!(options.refresh_seconds < 0)) period = interval_from(options.refresh_seconds, "refresh_seconds");
  return new copyplan_client{std::make_shared<ProfileCache>(open_source(source), period)};
}

void write_id(const std::string& id, char* out) {
  if (id.size() >= COPYPLAN_DEVICE_ID_SIZE)
    throw Exception{Failure::failed, "the device's id is too long: " + id};
  required(out, "id")[id.size()] = '\0';
  id.copy(out, id.size());
}

}  // namespace

std::shared_ptr<ProfileCache> client_of(copyplan_client* handle) {
  if (handle != nullptr) return handle->client;
  // Never freed, because other threads may still be asking while the process exits.
  static constinit std::atomic<copyplan_client*> shared{nullptr};
  copyplan_client* opened = shared.load();
  if (opened != nullptr) return opened->client;
  // Without a lock, since looking up the user's home may take a directory server.
  std::unique_ptr<copyplan_client> fresh{open_client({})};
  if (shared.compare_exchange_strong(opened, fresh.get())) opened = fresh.release();
  return opened->client;
}

}  // namespace copyplan::client

using namespace copyplan;
using namespace copyplan::client;

copyplan_status copyplan_client_open(const copyplan_client_options* options, copyplan_client** client) {
  return create(client, [&] {
    return open_client(options == nullptr ? copyplan_client_options{} : tagged_input(options, "options"));
  });
}

void copyplan_client_free(copyplan_client* client) { delete client; }

copyplan_status copyplan_client_refresh(copyplan_client* client) {
  return guarded([&] { client_of(client)->refresh(); });
}

copyplan_status copyplan_client_allow_probing(copyplan_client* client, const char* command,
                                              const char* const* environment) {
  return guarded([&] {
    std::vector<std::string> variables;
    for (const char* const* entry = required(environment, "environment"); *entry != nullptr; ++entry)
      variables.emplace_back(*entry);
    client_of(client)->allow_probing(required(command, "command"), std::move(variables));
  });
}

const char* copyplan_client_take_warning(copyplan_client* client) {
  const copyplan_status status = guarded([&] {
    AutoProbe* const prober = client_of(client)->auto_probe();
    taken_warning = prober != nullptr ? prober->take_warning() : "";
  });
  return status != COPYPLAN_OK || taken_warning.empty() ? nullptr : taken_warning.c_str();
}

copyplan_status copyplan_parse_size(const char* text, const char* dtype, uint64_t* bytes) {
  return guarded([&] { *required(bytes, "bytes") = parse_size(required(text, "text"), text_of(dtype)); });
}

copyplan_status copyplan_cuda_device_id(int ordinal, char id[COPYPLAN_DEVICE_ID_SIZE]) {
  return guarded([&] { write_id(cuda::describe(ordinal).id, id); });
}

copyplan_status copyplan_opencl_device_id(void* cl_device, char id[COPYPLAN_DEVICE_ID_SIZE]) {
  return guarded([&] { write_id(opencl::describe(required(cl_device, "cl_device")).id, id); });
}

copyplan_status copyplan_cuda_ordinal_of(const void* device_pointer, int* ordinal) {
  return guarded(
      [&] { *required(ordinal, "ordinal") = cuda::ordinal_of(required(device_pointer, "device_pointer")); });
}

copyplan_status copyplan_process_cpus(int* cpus, size_t capacity, size_t* count) {
  return guarded([&] {
    const CpuList all = process_cpus();
    *required(count, "count") = all.size();
    if (capacity > 0) std::copy_n(all.begin(), std::min(capacity, all.size()), required(cpus, "cpus"));
  });
}
