#include "entry.hpp"

namespace simulated_cuda {
namespace {

struct EntryPoint {
  int since;
  bool per_thread_default;
  void* function;
};

std::multimap<std::string_view, EntryPoint>& entry_points() {
  static auto* const all = new std::multimap<std::string_view, EntryPoint>;
  return *all;
}

CUdriverProcAddressQueryResult find_entry(const char* name, void** function, int version, cuuint64_t flags) {
  require(name && version <= edition().version && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  output(function) = nullptr;
  const auto [first, last] = entry_points().equal_range(name);
  if (first == last) return CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  std::pair best{0, false};
  for (auto at = first; at != last; ++at) {
    const EntryPoint& entry = at->second;
    if (entry.per_thread_default && flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) continue;
    const std::pair rank{entry.since, entry.per_thread_default};
    if (entry.since > version || rank < best) continue;
    best = rank;
    *function = entry.function;
  }
  return *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
}

}  // namespace

bool list_entry(std::string_view name, int since, bool per_thread_default, void* function) noexcept {
  if (since <= edition().version)
    entry_points().emplace(name, EntryPoint{since, per_thread_default, function});
  return true;
}

ENTRY(cuGetProcAddress, , 11030, (const char* name, void** function, int version, cuuint64_t flags),
      require(find_entry(name, function, version, flags) == CU_GET_PROC_ADDRESS_SUCCESS,
              CUDA_ERROR_NOT_FOUND));
ENTRY(cuGetProcAddress, _v2, 12000,
      (const char* name, void** function, int version, cuuint64_t flags,
       CUdriverProcAddressQueryResult* status),
      {
        const auto found = find_entry(name, function, version, flags);
        if (status) *status = found;
      });

}  // namespace simulated_cuda
