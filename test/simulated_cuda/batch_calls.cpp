#include "copies.hpp"
#include "streams.hpp"

#if CUDA_VERSION >= 12080
namespace simulated_cuda {
namespace {

struct Batch {
  const CUdeviceptr* to;
  const CUdeviceptr* from;
  const size_t* sizes;
  size_t count;
  const CUmemcpyAttributes* attributes;
  const size_t* starts;
  size_t groups;
};

SourceRead source_read(CUmemcpySrcAccessOrder order) {
  if (order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) return SourceRead::at_call;
  require(order == CU_MEMCPY_SRC_ACCESS_ORDER_STREAM || order == CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
  return order == CU_MEMCPY_SRC_ACCESS_ORDER_ANY ? SourceRead::any_time : SourceRead::in_stream;
}

void copy_batch(Call& call, const Batch& batch, CUstream stream) {
  require(stream_at(call, stream)->kind != Stream::Kind::legacy);
  require(batch.to && batch.from && batch.sizes && batch.attributes && batch.starts);
  require(batch.groups > 0 && batch.starts[0] == 0);
  std::vector<Copy> copies;
  for (size_t group = 0; group < batch.groups; ++group) {
    const size_t end = group + 1 < batch.groups ? batch.starts[group + 1] : batch.count;
    require(batch.starts[group] < end && end <= batch.count);
    const SourceRead read = source_read(batch.attributes[group].srcAccessOrder);
    for (size_t i = batch.starts[group]; i < end; ++i) {
      copies.push_back({{batch.to[i]}, {batch.from[i]}, batch.sizes[i], 1, read});
    }
  }
  copy_batch(call, copies, stream);
}

}  // namespace

STREAM_ENTRY(cuMemcpyBatchAsync, , _ptsz, 12080,
             (CUdeviceptr * to, CUdeviceptr* from, size_t* sizes, size_t count,
              CUmemcpyAttributes* attributes, size_t* starts, size_t groups, size_t* failed, CUstream stream),
             {
               if (failed) *failed = SIZE_MAX;  // Blames no copy in particular.
               copy_batch(call, {to, from, sizes, count, attributes, starts, groups}, stream);
             });
STREAM_ENTRY(cuMemcpyBatchAsync, _v2, _ptsz, 13000,
             (CUdeviceptr * to, CUdeviceptr* from, size_t* sizes, size_t count,
              CUmemcpyAttributes* attributes, size_t* starts, size_t groups, CUstream stream),
             copy_batch(call, {to, from, sizes, count, attributes, starts, groups}, stream));

}  // namespace simulated_cuda
#endif
