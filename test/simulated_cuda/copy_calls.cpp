#include <optional>

#include "contexts.hpp"
#include "copies.hpp"
#include "memory.hpp"
#include "streams.hpp"

namespace simulated_cuda {
namespace {

Endpoint host_end(const void* pointer) { return {address_of(pointer), CU_MEMORYTYPE_HOST}; }
Endpoint device_end(CUdeviceptr pointer) { return {pointer, CU_MEMORYTYPE_DEVICE}; }

void copy_one_async(Call& call, const Copy& copy, CUstream stream) { copy_async(call, {&copy, 1}, stream); }

void copy_one_sync(Call& call, const Copy& copy) { copy_sync(call, {&copy, 1}); }

Copy rectangle(const CUDA_MEMCPY2D* given) {
  const CUDA_MEMCPY2D& shape = output(given);
  const auto end = [&](CUmemorytype type, const void* host, CUdeviceptr device, size_t x, size_t y,
                       size_t pitch) {
    require(type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_DEVICE || type == CU_MEMORYTYPE_UNIFIED);
    require(shape.Height <= 1 || (pitch >= x + shape.WidthInBytes && pitch <= max_pitch));
    return Endpoint{(type == CU_MEMORYTYPE_HOST ? address_of(host) : device) + y * pitch + x, type, pitch};
  };
  return {
      end(shape.dstMemoryType, shape.dstHost, shape.dstDevice, shape.dstXInBytes, shape.dstY, shape.dstPitch),
      end(shape.srcMemoryType, shape.srcHost, shape.srcDevice, shape.srcXInBytes, shape.srcY, shape.srcPitch),
      shape.WidthInBytes, shape.Height};
}

// One rectangle for each slice.
void copy_box(Call& call, const CUDA_MEMCPY3D* given, std::optional<CUstream> stream) {
  const CUDA_MEMCPY3D& box = output(given);
  std::vector<Copy> slices;
  for (size_t z = 0; z < box.Depth; ++z) {
    const CUDA_MEMCPY2D slice{box.srcXInBytes,
                              (box.srcZ + z) * box.srcHeight + box.srcY,
                              box.srcMemoryType,
                              box.srcHost,
                              box.srcDevice,
                              box.srcArray,
                              box.srcPitch,
                              box.dstXInBytes,
                              (box.dstZ + z) * box.dstHeight + box.dstY,
                              box.dstMemoryType,
                              box.dstHost,
                              box.dstDevice,
                              box.dstArray,
                              box.dstPitch,
                              box.WidthInBytes,
                              box.Height};
    slices.push_back(rectangle(&slice));
  }
  stream ? copy_async(call, slices, *stream) : copy_sync(call, slices);
}

// Managed memory has one copy of its bytes here, so only the order in the stream is left to simulate.
void prefetch(const StreamOwner& stream, CUdeviceptr start, size_t size) {
  const Range* range = range_overlapping(start);
  require(range && range->kind == Range::Kind::managed && holds(*range, start, size));
  submit(stream, {});
}

}  // namespace

STREAM_ENTRY(cuMemcpy, , _ptds, 4000, (CUdeviceptr to, CUdeviceptr from, size_t size),
             copy_one_sync(call, {{to}, {from}, size}));
STREAM_ENTRY(cuMemcpyHtoD, _v2, _ptds, 3020, (CUdeviceptr to, const void* from, size_t size),
             copy_one_sync(call, {device_end(to), host_end(from), size}));
STREAM_ENTRY(cuMemcpyDtoH, _v2, _ptds, 3020, (void* to, CUdeviceptr from, size_t size),
             copy_one_sync(call, {host_end(to), device_end(from), size}));
STREAM_ENTRY(cuMemcpyDtoD, _v2, _ptds, 3020, (CUdeviceptr to, CUdeviceptr from, size_t size),
             copy_one_sync(call, {device_end(to), device_end(from), size}));
STREAM_ENTRY(cuMemcpy2D, _v2, _ptds, 3020, (const CUDA_MEMCPY2D* shape),
             copy_one_sync(call, rectangle(shape)));
STREAM_ENTRY(cuMemcpy2DUnaligned, _v2, _ptds, 3020, (const CUDA_MEMCPY2D* shape),
             copy_one_sync(call, rectangle(shape)));
STREAM_ENTRY(cuMemcpy3D, _v2, _ptds, 3020, (const CUDA_MEMCPY3D* box), copy_box(call, box, std::nullopt));
STREAM_ENTRY(cuMemsetD8, _v2, _ptds, 3020, (CUdeviceptr to, unsigned char value, size_t size),
             fill(call, to, value, size, nullptr, true));

STREAM_ENTRY(cuMemcpyAsync, , _ptsz, 4000, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
             copy_one_async(call, {{to}, {from}, size}, stream));
STREAM_ENTRY(cuMemcpyHtoDAsync, _v2, _ptsz, 3020,
             (CUdeviceptr to, const void* from, size_t size, CUstream stream),
             copy_one_async(call, {device_end(to), host_end(from), size}, stream));
STREAM_ENTRY(cuMemcpyDtoHAsync, _v2, _ptsz, 3020, (void* to, CUdeviceptr from, size_t size, CUstream stream),
             copy_one_async(call, {host_end(to), device_end(from), size}, stream));
STREAM_ENTRY(cuMemcpyDtoDAsync, _v2, _ptsz, 3020,
             (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
             copy_one_async(call, {device_end(to), device_end(from), size}, stream));
STREAM_ENTRY(cuMemcpy2DAsync, _v2, _ptsz, 3020, (const CUDA_MEMCPY2D* shape, CUstream stream),
             copy_one_async(call, rectangle(shape), stream));
STREAM_ENTRY(cuMemcpy3DAsync, _v2, _ptsz, 3020, (const CUDA_MEMCPY3D* box, CUstream stream),
             copy_box(call, box, stream));
STREAM_ENTRY(cuMemsetD8Async, , _ptsz, 3020,
             (CUdeviceptr to, unsigned char value, size_t size, CUstream stream),
             fill(call, to, value, size, stream, false));

STREAM_ENTRY(cuMemPrefetchAsync, , _ptsz, 8000,
             (CUdeviceptr start, size_t size, CUdevice to, CUstream stream), {
               if (to != CU_DEVICE_CPU) valid_device(to);
               prefetch(stream_at(call, stream), start, size);
             });
STREAM_ENTRY(cuMemPrefetchAsync, _v2, _ptsz, 12020,
             (CUdeviceptr start, size_t size, CUmemLocation, unsigned, CUstream stream),
             prefetch(stream_at(call, stream), start, size));

}  // namespace simulated_cuda
