#include <cstring>

#include "contexts.hpp"
#include "entry.hpp"
#include "memory.hpp"

namespace simulated_cuda {
namespace {

// Pageable memory, which has no range, gets the null values.
void read_pointer_attribute(void* answer, CUpointer_attribute which, CUdeviceptr pointer,
                            const Range* range) {
  require(answer != nullptr);
  const auto give = [&](auto value) { std::memcpy(answer, &value, sizeof value); };
  switch (which) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(range ? address_of(range->context->handle) : 0);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!range) return give(0U);
      return give(range->on_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(range ? range->on_device() + (pointer - range->start) : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return give(range && range->kind != Range::Kind::device ? pointer : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
      return give(range ? range->id : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(range && range->kind == Range::Kind::managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(range ? range->context->device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(range ? range->on_device() : 0);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(range ? range->size : 0);
    default:
      throw Refusal{CUDA_ERROR_INVALID_VALUE};
  }
}

}  // namespace

ENTRY(cuPointerGetAttribute, , 4000, (void* answer, CUpointer_attribute which, CUdeviceptr pointer), {
  const Range* range = range_overlapping(pointer);
  require(range && (which != CU_POINTER_ATTRIBUTE_HOST_POINTER || range->kind != Range::Kind::device));
  read_pointer_attribute(answer, which, pointer, range);
});
ENTRY(cuPointerGetAttributes, , 7000,
      (unsigned count, CUpointer_attribute* which, void** answers, CUdeviceptr pointer), {
        require(which && answers);
        const Range* range = range_overlapping(pointer);
        for (unsigned i = 0; i < count; ++i) read_pointer_attribute(answers[i], which[i], pointer, range);
      });
ENTRY(cuMemGetAddressRange, _v2, 3020, (CUdeviceptr * start, size_t* size, CUdeviceptr pointer), {
  current_context();
  const Range* range = range_overlapping(pointer);
  require(range != nullptr, CUDA_ERROR_NOT_FOUND);
  if (start) *start = range->start;
  if (size) *size = range->size;
});
ENTRY(cuMemHostGetDevicePointer, _v2, 3020, (CUdeviceptr * on_device, void* pointer, unsigned flags), {
  current_context();
  const Range* range = range_overlapping(address_of(pointer));
  require(range && range->on_host() && flags == 0);
  output(on_device) = range->on_device() + (address_of(pointer) - range->start);
});

}  // namespace simulated_cuda
