#include "intercept/record/cuda/copy_hooks.hpp"

namespace copyplan::intercept::cuda::recorded {

template <bool per_thread>
CUresult launch(CUresult (*real)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                                 unsigned, CUstream, void**, void**),
                CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y,
                unsigned z, unsigned shared, CUstream stream, void** arguments, void** extra) {
  record::record_launch(named<per_thread>(stream));
  return real(kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments, extra);
}

template <bool per_thread>
CUresult launch_cooperative(CUresult (*real)(CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned,
                                             unsigned, unsigned, CUstream, void**),
                            CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                            unsigned y, unsigned z, unsigned shared, CUstream stream, void** arguments) {
  record::record_launch(named<per_thread>(stream));
  return real(kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments);
}

template <bool per_thread>
CUresult launch_configured(CUresult (*real)(const CUlaunchConfig*, CUfunction, void**, void**),
                           const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra) {
  if (config) record::record_launch(named<per_thread>(config->hStream));
  return real(config, kernel, arguments, extra);
}

template <bool per_thread>
CUresult launch_graph(CUresult (*real)(CUgraphExec, CUstream), CUgraphExec graph, CUstream stream) {
  record::record_launch(named<per_thread>(stream));
  return real(graph, stream);
}

// Other work that a later copy may have to wait for.
template <class... Arguments>
struct Queued {
  template <bool per_thread>
  static CUresult call(CUresult (*real)(CUstream, Arguments...), CUstream stream, Arguments... arguments) {
    record::note_queued(named<per_thread>(stream));
    return real(stream, arguments...);
  }
};
using HostFunction = Queued<CUhostFn, void*>;
using Dependency = Queued<CUevent, unsigned>;

template <bool per_thread>
CUresult wait_for_stream(CUresult (*real)(CUstream), CUstream stream) {
  const record::Stream whole = named<per_thread>(stream);
  return record_wait(&whole, [=] { return real(stream); });
}

template <class... Context>
CUresult wait_for_context(CUresult (*real)(Context...), Context... context) {
  return record_wait(&record::every_stream, [=] { return real(context...); });
}

CUresult wait_for_event(CUresult (*real)(CUevent), CUevent event) {
  return record_wait(nullptr, [=] { return real(event); });
}

template <class Memory, class... Flags>
CUresult pin(CUresult (*real)(Memory, std::size_t, Flags...), Memory memory, std::size_t size,
             Flags... flags) {
  return record_pin(size, [=] { return real(memory, size, flags...); });
}

CUresult unpin(CUresult (*real)(void*), void* memory) {
  return record_unpin(memory, [=] { return real(memory); });
}

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming): the names are CUDA's.
// clang-format off
#define WITH_STREAMS(ROW) \
  COPIES(ROW) \
  BOX_BATCHES(ROW) \
  ROW(cuMemcpyDtoD, _v2, _ptds, 3020, OtherCopy<within_device>::blocking, \
      (CUdeviceptr to, CUdeviceptr from, size_t size), to, from, size) \
  ROW(cuMemcpyDtoDAsync, _v2, _ptsz, 3020, OtherCopy<within_device>::asynchronous, \
      (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream), to, from, size, stream) \
  ROW(cuMemcpyPeer, , _ptds, 4000, OtherCopy<between_devices>::blocking, \
      (CUdeviceptr to, CUcontext there, CUdeviceptr from, CUcontext here, size_t size), to, there, from, here, size) \
  ROW(cuMemcpyPeerAsync, , _ptsz, 4000, OtherCopy<between_devices>::asynchronous, \
      (CUdeviceptr to, CUcontext there, CUdeviceptr from, CUcontext here, size_t size, CUstream stream), \
      to, there, from, here, size, stream) \
  ROW(cuMemcpyHtoA, _v2, _ptds, 3020, OtherCopy<to_array>::blocking, \
      (CUarray to, size_t offset, const void* from, size_t size), to, offset, from, size) \
  ROW(cuMemcpyHtoAAsync, _v2, _ptsz, 3020, OtherCopy<to_array>::asynchronous, \
      (CUarray to, size_t offset, const void* from, size_t size, CUstream stream), to, offset, from, size, stream) \
  ROW(cuMemcpyAtoH, _v2, _ptds, 3020, OtherCopy<from_array>::blocking, \
      (void* to, CUarray from, size_t offset, size_t size), to, from, offset, size) \
  ROW(cuMemcpyAtoHAsync, _v2, _ptsz, 3020, OtherCopy<from_array>::asynchronous, \
      (void* to, CUarray from, size_t offset, size_t size, CUstream stream), to, from, offset, size, stream) \
  ROW(cuLaunchKernel, , _ptsz, 4000, launch, \
      (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z, \
       unsigned shared, CUstream stream, void** arguments, void** extra), \
      kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments, extra) \
  ROW(cuLaunchCooperativeKernel, , _ptsz, 9000, launch_cooperative, \
      (CUfunction kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x, unsigned y, unsigned z, \
       unsigned shared, CUstream stream, void** arguments), \
      kernel, grid_x, grid_y, grid_z, x, y, z, shared, stream, arguments) \
  ROW(cuLaunchKernelEx, , _ptsz, 11060, launch_configured, \
      (const CUlaunchConfig* config, CUfunction kernel, void** arguments, void** extra), \
      config, kernel, arguments, extra) \
  ROW(cuGraphLaunch, , _ptsz, 10000, launch_graph, (CUgraphExec graph, CUstream stream), graph, stream) \
  ROW(cuLaunchHostFunc, , _ptsz, 10000, HostFunction::call, (CUstream stream, CUhostFn function, void* data), \
      stream, function, data) \
  ROW(cuStreamWaitEvent, , _ptsz, 3020, Dependency::call, (CUstream stream, CUevent event, unsigned flags), \
      stream, event, flags) \
  ROW(cuStreamSynchronize, , _ptsz, 2000, wait_for_stream, (CUstream stream), stream)

#if CUDA_VERSION >= 12080
#define BOX_BATCHES(ROW) \
  ROW(cuMemcpy3DBatchAsync, _v2, _ptsz, 13000, BatchCopy<>::boxes, \
      (size_t count, CUDA_MEMCPY3D_BATCH_OP* pieces, unsigned long long flags, CUstream stream), \
      count, pieces, flags, stream) \
  ROW(cuMemcpy3DBatchAsync, , _ptsz, 12080, BatchCopy<size_t*>::boxes, \
      (size_t count, CUDA_MEMCPY3D_BATCH_OP* pieces, size_t* failed, unsigned long long flags, CUstream stream), \
      count, pieces, failed, flags, stream)
#else
#define BOX_BATCHES(ROW)
#endif

// The same, without a variant for the per-thread default stream.
#define WITHOUT_STREAMS(ROW) \
  ROW(cuCtxSynchronize, _v2, 13000, wait_for_context<CUcontext>, (CUcontext context), context) \
  ROW(cuCtxSynchronize, , 2000, wait_for_context<>, ()) \
  ROW(cuEventSynchronize, , 2000, wait_for_event, (CUevent event), event) \
  ROW(cuMemAllocHost, _v2, 3020, pin<void**>, (void** memory, size_t size), memory, size) \
  ROW(cuMemHostAlloc, , 2020, (pin<void**, unsigned>), (void** memory, size_t size, unsigned flags), \
      memory, size, flags) \
  ROW(cuMemHostRegister, _v2, 6050, (pin<void*, unsigned>), (void* memory, size_t size, unsigned flags), \
      memory, size, flags) \
  ROW(cuMemFreeHost, , 2000, unpin, (void* memory), memory) \
  ROW(cuMemHostUnregister, , 4000, unpin, (void* memory), memory)

#define DEFINE_ONE(name, version, since, body, ...) \
  COPYPLAN_HOOK(name##version, driver_library, body, CUDA_ERROR_NOT_INITIALIZED, __VA_ARGS__)
#define LIST_ONE(name, version, ...) &name##version##_hook,
#define DESCRIBE_ONE(name, version, since, ...) Function{#name, since, &name##version##_hook, &name##version##_hook},

WITH_STREAMS(DEFINE_BOTH)
WITHOUT_STREAMS(DEFINE_ONE)

constexpr std::array all_hooks{WITH_STREAMS(LIST_BOTH) WITHOUT_STREAMS(LIST_ONE)};
constexpr std::array functions{WITH_STREAMS(DESCRIBE) WITHOUT_STREAMS(DESCRIBE_ONE)};
// clang-format on
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

}  // namespace copyplan::intercept::cuda::recorded

namespace copyplan::intercept {

std::span<const cuda::Function> cuda::hooked_functions() { return recorded::functions; }
HookTable cuda_hooks() { return cuda::recorded::all_hooks; }

}  // namespace copyplan::intercept
