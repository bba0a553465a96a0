// CUDA's runtime looks up cuGetProcAddress, and asks that for the rest.
#include <cstring>

#include "intercept/cuda/hook_table.hpp"
#include "intercept/preload/symbols.hpp"

namespace copyplan::intercept::cuda {

void* hooked(const char* name, void* found, int version, cuuint64_t flags,
             void* (*ask)(void*, const char*, int, cuuint64_t), void* real);

// `Status` is where CUDA 12 says why there is no such function, or nothing for CUDA 11.
template <class... Status>
struct ProcAddress {
  using Real = CUresult(const char*, void**, int, cuuint64_t, Status...);

  static void* ask(void* real, const char* name, int version, cuuint64_t flags) {
    void* found = nullptr;
    const CUresult result = reinterpret_cast<Real*>(real)(name, &found, version, flags, Status{}...);
    return result == CUDA_SUCCESS ? found : nullptr;
  }

  static CUresult get(Real* real, const char* name, void** found, int version, cuuint64_t flags,
                      Status... status) {
    const CUresult result = real(name, found, version, flags, status...);
    if (result == CUDA_SUCCESS && name && found && *found)
      *found = hooked(name, *found, version, flags, ask, reinterpret_cast<void*>(real));
    return result;
  }
};

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's.
COPYPLAN_HOOK(cuGetProcAddress, driver_library, ProcAddress<>::get, CUDA_ERROR_NOT_INITIALIZED,
              (const char* name, void** found, int version, cuuint64_t flags), name, found, version, flags)
COPYPLAN_HOOK(cuGetProcAddress_v2, driver_library, ProcAddress<CUdriverProcAddressQueryResult*>::get,
              CUDA_ERROR_NOT_INITIALIZED,
              (const char* name, void** found, int version, cuuint64_t flags,
               CUdriverProcAddressQueryResult* status),
              name, found, version, flags, status)
// NOLINTEND(readability-identifier-naming)

constexpr std::array look_up_hooks{&cuGetProcAddress_hook, &cuGetProcAddress_v2_hook};
constexpr std::array look_ups{
    Function{"cuGetProcAddress", 12000, &cuGetProcAddress_v2_hook, &cuGetProcAddress_v2_hook},
    Function{"cuGetProcAddress", 11030, &cuGetProcAddress_hook, &cuGetProcAddress_hook}};

std::span<const Function> functions_named(const char* name) {
  return std::strcmp(name, look_ups[0].name) == 0 ? look_ups : hooked_functions();
}

// A later CUDA may give the same name to a function with other parameters, and the driver need not hand out
// the addresses that it exports. So it is asked again, for the version that we know: if the answer is the
// same address, it is the same function.
void* hooked(const char* name, void* found, int version, cuuint64_t flags,
             void* (*ask)(void*, const char*, int, cuuint64_t), void* real) {
  constexpr int first_with_per_thread_streams = 7000;
  const bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  if (flags > CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) return found;
  for (const Function& function : functions_named(name)) {
    if (function.since > version || std::strcmp(function.name, name) != 0) continue;
    const int known = per_thread && function.since < first_with_per_thread_streams
                          ? first_with_per_thread_streams
                          : function.since;
    if (ask(real, name, known, flags) != found) continue;
    // A driver whose own references bind to our exports hands those out.
    return is_ours(found) ? found : (per_thread ? function.per_thread : function.legacy)->stand_in_for(found);
  }
  return found;
}

}  // namespace copyplan::intercept::cuda

copyplan::intercept::HookTable copyplan::intercept::cuda_look_up_hooks() { return cuda::look_up_hooks; }
