#include "base/error.hpp"
#include "transfer/cuda/api.hpp"

namespace copyplan::cuda {
namespace {

[[noreturn]] void refuse_cuda() {
  throw Exception{Failure::no_such_device,
                  "this build has no CUDA back end: install the CUDA Toolkit 12 or 13 and build again"};
}

}  // namespace

std::vector<Device> list_devices() { refuse_cuda(); }
Device describe(int /*ordinal*/) { refuse_cuda(); }
int ordinal_of(const void* /*device_pointer*/) { refuse_cuda(); }
std::pair<ContextId, int> current_context_id() { refuse_cuda(); }
std::shared_ptr<ProbeBackend> open(int /*ordinal*/) { refuse_cuda(); }

}  // namespace copyplan::cuda
