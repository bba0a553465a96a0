#include "intercept/cuda/pinning.hpp"

#include <sys/mman.h>

#include "intercept/cuda/driver.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/record/cuda/copies.hpp"
#include "intercept/record/job.hpp"
#include "planner/model/pinning_rules.hpp"

namespace copyplan::intercept::cuda {
namespace {

// Set while this thread is in the driver's allocation.
[[gnu::tls_model("initial-exec")]] constinit thread_local const Prefault* prefault_mappings = nullptr;

// The driver maps shared memory for a pinned allocation, and then pins that.
void* map_for_driver(void* start, std::size_t size, int protection, int flags, int file, off_t offset) {
  void* const mapped = mmap(start, size, protection, flags, file, offset);
  constexpr int shared_memory = MAP_SHARED | MAP_ANONYMOUS;
  if (prefault_mappings && mapped != MAP_FAILED && (flags & shared_memory) == shared_memory &&
      (protection & PROT_WRITE) != 0) {
    const ErrnoGuard keep_errno;
    (*prefault_mappings)({static_cast<std::byte*>(mapped), size}, true);
  }
  return mapped;
}

const Rerouter* rerouter_for_pinning(std::size_t bytes) {
  static constinit std::atomic<std::size_t> seen{};
  CUcontext context = nullptr;
  if (bytes < least_to_prefault || bytes > max_bytes || !reroutes() ||
      driver.current_context(&context) != CUDA_SUCCESS || !context)
    return nullptr;
  return rerouter((seen += bytes) >= repays_setting_up || settings().forced);
}

// `make` makes the call, with what will fault in its memory.
void pin(Call& call, std::size_t bytes, bool may_prefault, FunctionRef<void(Prefault)> make) {
  const auto carry_out = [&] {
    const Rerouter* const loaded = may_prefault ? rerouter_for_pinning(bytes) : nullptr;
    if (!loaded) return call.make() == CUDA_SUCCESS;
    loaded->pin([&](Prefault prefault) { return make(prefault), call.status() == CUDA_SUCCESS; });
    return call.status() == CUDA_SUCCESS;
  };
  record::is_on() ? record_pin(bytes, carry_out) : static_cast<void>(carry_out());
}

}  // namespace

void allocate_pinned(Call& call, void** memory, std::size_t bytes) {
  pin(call, bytes, memory != nullptr, [&](Prefault prefault) {
    if (static constinit std::atomic_flag redirected; !redirected.test_and_set()) {
      for (const char* name : {"mmap", "mmap64"})
        redirect_calls(driver_library, name, reinterpret_cast<void*>(map_for_driver));
    }
    prefault_mappings = &prefault;
    call.make();
    prefault_mappings = nullptr;
  });
}

void register_pinned(Call& call, std::byte* memory, std::size_t bytes, unsigned flags) {
  // Other flags are for memory that is not to be written, or that is a device's.
  constexpr unsigned known = CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP;
  pin(call, bytes, memory && (flags & ~known) == 0, [&](Prefault prefault) {
    prefault({memory, bytes}, false);
    call.make();
  });
}

}  // namespace copyplan::intercept::cuda
