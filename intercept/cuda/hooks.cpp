#include <cstring>

#include "intercept/cuda/decode.hpp"
#include "intercept/cuda/pinning.hpp"
#include "intercept/preload/process.hpp"
#include "intercept/record/cuda/copies.hpp"
#include "intercept/record/job.hpp"

namespace copyplan::intercept {
namespace cuda {
namespace {

// While the driver's call waits for the stream, it keeps other threads out of it. So this may too, for as
// long as it takes.
bool reaches_its_place(const Copy& copy) {
  auto* const stream = static_cast<CUstream>(copy.stream);
  if (is_captured(stream)) return false;
  if (!copy.waits_for_stream()) return true;
  if (to_word(stream) == legacy_stream || group_of(to_word(stream)) == 0)
    return driver.wait_for_stream(stream) == CUDA_SUCCESS;
  // An empty stream of the blocking kind still follows the legacy one, which only an event shows.
  CUevent event = nullptr;
  if (driver.create_event(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return false;
  const bool reached = driver.record_event(event, stream) == CUDA_SUCCESS &&
                       driver.wait_for_event(event) == CUDA_SUCCESS &&
                       driver.wait_for_stream(stream) == CUDA_SUCCESS;
  driver.destroy_event(event);
  return reached;
}

// The legacy stream is idle only if all that are ordered with it are. Asking it would ruin a capture in any
// of them.
bool is_idle(void* stream) {
  auto* const asked = group_of(to_word(stream)) == 0 ? static_cast<CUstream>(stream) : CU_STREAM_LEGACY;
  return !is_captured(asked) && driver.query_stream(asked) == CUDA_SUCCESS;
}

// Makes the call or reroutes it, and records it.
void carry_out(Call& call, const CopyArgs& args, bool asynchronous) {
  const bool may_gain_in_burst = args.shape == Shape::block && args.to.stated != CU_MEMORYTYPE_HOST &&
                                 may_join_burst(args.extent.bytes(), asynchronous);
  const BurstWatch burst{may_gain_in_burst ? args.extent.bytes() : 0};
  if (!burst.goes_on() &&
      passed_as_too_small(call, args.extent.bytes(), std::max<std::size_t>(args.pieces.count, 1)))
    return;
  const Copy copy = decode(args, call.stream, asynchronous, burst.gap());
  if (record::is_on() && !copy.bypass) {
    const CaptureMode relaxed;
    prepare_rerouting(copy);
  }
  const auto take_turn = [&] {
    // Such an upload is one operation, which reads its source at the call and waits for nothing.
    if (copy.returns == Returns::once_buffered) return true;
    const CaptureMode relaxed;
    // A source that the driver would read in the stream's order may be read now only if nothing comes before
    // it.
    return call.use->take_turn(copy, [&] {
      const bool may_queue = asynchronous && copy.is_upload() && call.use->follows_own_uploads();
      return (may_queue && !is_captured(copy.stream)) || reaches_its_place(copy);
    }) && (copy.blocks() || is_idle(copy.stream));
  };
  const auto make = [&] {
    std::optional<CaptureMode> relaxed;
    if (!copy.bypass && reroutes()) relaxed.emplace();
    const auto left_alone = reroute(copy, take_turn, [&] {
      std::optional<CaptureMode> programs;
      if (relaxed) programs.emplace(relaxed->before());
      call.use->end_staging(copy);
      call.make();
    });
    if (left_alone) burst.note_left_alone(*left_alone);
    if (!left_alone && copy.returns == Returns::after_copy) call.use->note_own_upload();
    return call.status() == CUDA_SUCCESS;
  };
  record::is_on() ? record_copy(copy, take_turn, make) : static_cast<void>(make());
}

using Size = std::size_t;

constexpr CUmemorytype host = CU_MEMORYTYPE_HOST;
constexpr CUmemorytype device = CU_MEMORYTYPE_DEVICE;
constexpr CUmemorytype unified = CU_MEMORYTYPE_UNIFIED;
constexpr CUmemorytype array = CU_MEMORYTYPE_ARRAY;

// The numbers are the places of the two addresses and of the size among the call's arguments.
template <CUmemorytype to, CUmemorytype from, Size to_at = 0, Size from_at = 1, Size size_at = 2>
struct Block {
  template <bool asynchronous>
  static void copy(Call& call) {
    const Arguments& given = call.arguments;
    constexpr bool image = to == array || from == array;
    carry_out(call,
              {{{given[to_at]}, to},
               {{given[from_at]}, from},
               {given[size_at]},
               image ? Shape::image : Shape::block,
               !image},
              asynchronous);
  }
};

template <class Parameters>
struct Shaped {
  template <bool asynchronous>
  static void copy(Call& call) {
    const auto* const given = from_word<const Parameters*>(call.arguments[0]);
    given ? carry_out(call, args_of(*given), asynchronous) : static_cast<void>(call.make());
  }
};

#if CUDA_VERSION >= 12080
void copy_batch(Call& call, const Word* to, const Word* from, const Size* sizes, Size count,
                const CUmemcpyAttributes* attributes, const Size* starts, Size groups) {
  if (!to || !from || !sizes || count == 0) return static_cast<void>(call.make());
  carry_out(call, args_of({from, to, sizes, count}, attributes, starts, groups), true);
}

void copy_boxes(Call& call, Size count, const CUDA_MEMCPY3D_BATCH_OP* boxes) {
  boxes&& count > 0 ? carry_out(call, args_of({boxes, count}), true) : static_cast<void>(call.make());
}
#endif

Word default_stream(const Arguments& /*arguments*/) { return 0; }

Word configured_stream(const Arguments& arguments) {
  const auto* const config = from_word<const CUlaunchConfig*>(arguments[0]);
  return config ? to_word(config->hStream) : 0;
}

// A copy that has its turn may ask the legacy stream, which no capture anywhere must come between.
void begin_capture(Call& call) {
  suspend_staging();
  call.make();
  resume_staging();
}

void get_proc_address(Call& call, const char* name, void** found, int version, cuuint64_t flags);

constexpr auto in_stream = Enqueues::in_its_stream;
constexpr auto nothing = Enqueues::nothing;

template <class Form>
constexpr Hook blocking(const char* name, int since, bool only_records = false) {
  return {name, in_stream, default_stream, Form::template copy<false>, only_records, since};
}
template <class Form, Size stream_at>
constexpr Hook asynchronous(const char* name, int since, bool only_records = false) {
  return {name, in_stream, argument<stream_at>, Form::template copy<true>, only_records, since};
}

template <auto body>
constexpr Hook pinning(const char* name, int since) {
  return {.name = name, .body = typed<body>, .since = since, .may_be_missed = true};
}

// Of two versions of one function, the later comes first.
// clang-format off
constexpr auto cuda_hooks = std::to_array<Hook>({
    blocking<Block<unified, unified>>("cuMemcpy", 4000),
    blocking<Block<device, host>>("cuMemcpyHtoD_v2", 3020),
    blocking<Block<host, device>>("cuMemcpyDtoH_v2", 3020),
    blocking<Block<device, device>>("cuMemcpyDtoD_v2", 3020, true),
    blocking<Block<device, device, 0, 2, 4>>("cuMemcpyPeer", 4000, true),
    blocking<Block<array, host, 0, 2, 3>>("cuMemcpyHtoA_v2", 3020, true),
    blocking<Block<host, array, 0, 1, 3>>("cuMemcpyAtoH_v2", 3020, true),
    blocking<Shaped<CUDA_MEMCPY2D>>("cuMemcpy2D_v2", 3020),
    blocking<Shaped<CUDA_MEMCPY2D>>("cuMemcpy2DUnaligned_v2", 3020),
    blocking<Shaped<CUDA_MEMCPY3D>>("cuMemcpy3D_v2", 3020),
    asynchronous<Block<unified, unified>, 3>("cuMemcpyAsync", 4000),
    asynchronous<Block<device, host>, 3>("cuMemcpyHtoDAsync_v2", 3020),
    asynchronous<Block<host, device>, 3>("cuMemcpyDtoHAsync_v2", 3020),
    asynchronous<Block<device, device>, 3>("cuMemcpyDtoDAsync_v2", 3020, true),
    asynchronous<Block<device, device, 0, 2, 4>, 5>("cuMemcpyPeerAsync", 4000, true),
    asynchronous<Block<array, host, 0, 2, 3>, 4>("cuMemcpyHtoAAsync_v2", 3020, true),
    asynchronous<Block<host, array, 0, 1, 3>, 4>("cuMemcpyAtoHAsync_v2", 3020, true),
    asynchronous<Shaped<CUDA_MEMCPY2D>, 1>("cuMemcpy2DAsync_v2", 3020),
    asynchronous<Shaped<CUDA_MEMCPY3D>, 1>("cuMemcpy3DAsync_v2", 3020),
#if CUDA_VERSION >= 12080
    {"cuMemcpyBatchAsync_v2", in_stream, argument<7>, typed<copy_batch>, false, 13000},
    {"cuMemcpyBatchAsync", in_stream, argument<8>, typed<copy_batch>, false, 12080},
    {"cuMemcpy3DBatchAsync_v2", in_stream, argument<3>, typed<copy_boxes>, true, 13000},
    {"cuMemcpy3DBatchAsync", in_stream, argument<4>, typed<copy_boxes>, true, 12080},
#endif
    {"cuLaunchKernel", in_stream, launch_stream, record_launch, true, 4000},
    {"cuLaunchCooperativeKernel", in_stream, launch_stream, record_launch, true, 9000},
    {"cuLaunchKernelEx", in_stream, configured_stream, record_launch, true, 11060},
    {"cuGraphLaunch", in_stream, argument<1>, record_launch, true, 10000},
    {"cuLaunchHostFunc", in_stream, argument<0>, record_queued, true, 10000},
    {"cuStreamWaitEvent", in_stream, argument<0>, record_queued, true, 3020},
    {"cuStreamSynchronize", nothing, argument<0>, record_stream_wait, true, 2000},
    {"cuCtxSynchronize_v2", nothing, nullptr, record_stream_wait, true, 13000},
    {"cuCtxSynchronize", nothing, nullptr, record_stream_wait, true, 2000},
    {"cuEventSynchronize", nothing, nullptr, record_event_wait, true, 2000},
    pinning<allocate_pinned>("cuMemAllocHost_v2", 3020),
    pinning<allocate_pinned>("cuMemHostAlloc", 2020),
    pinning<register_pinned>("cuMemHostRegister_v2", 6050),
    {"cuMemFreeHost", nothing, nullptr, typed<record_unpin>, true, 2000},
    {"cuMemHostUnregister", nothing, nullptr, typed<record_unpin>, true, 4000},
    {"cuGetProcAddress_v2", nothing, nullptr, typed<get_proc_address>, false, 12000, true},
    {"cuGetProcAddress", nothing, nullptr, typed<get_proc_address>, false, 11030, true},

    // All other work, in any version, is only kept out of our copies.
    {"cuMemsetD2D*Async", in_stream, argument<5>},
    {"cuMemsetD*Async", in_stream, argument<3>},
    {"cuMemsetD*", in_stream, default_stream},
    {"cuEventRecord*", in_stream, argument<1>},
    {"cuMemAllocAsync", in_stream, argument<2>},
    {"cuMemAllocFromPoolAsync", in_stream, argument<3>},
    {"cuMemFreeAsync", in_stream, argument<1>},
    {"cuStreamBeginCapture*", in_stream, argument<0>, begin_capture},
    {"cuStreamCreate*"},
    {"cuStreamDestroy*"},
    {"cuStreamGet*"},
    {"cuStreamIsCapturing"},
    {"cuStreamQuery"},
    {"cuStreamSynchronize*"},
    {"cuStream*", in_stream, argument<0>},
    {"cuMemcpy*", Enqueues::anywhere},
    {"cuLaunch*", Enqueues::anywhere},
    {"cuGraphUpload*", Enqueues::anywhere},
    {"cuGraphLaunch*", Enqueues::anywhere},
    {"cuGraphics*apResources*", Enqueues::anywhere},
    {"cuCtxWaitEvent*", Enqueues::anywhere},
    {"cu*Async*", Enqueues::anywhere},
});
// clang-format on

// CUDA's runtime looks up this one function, and asks it for the rest by their names without a version. A
// later CUDA may give such a name to a function with other parameters. So the driver is asked again, for the
// version that we know: if the answer is the same address, it is the same function.
void get_proc_address(Call& call, const char* name, void** found, int version, cuuint64_t flags) {
  if (call.make() != CUDA_SUCCESS || !name || !found || !*found) return;
  constexpr int first_with_per_thread_streams = 7000;
  Match match{&cuda_api(), nullptr, (flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0};
  const Size length = std::strlen(name);
  for (const Hook& hook : cuda_hooks) {
    if (hook.since == 0 || hook.since > version || std::strncmp(hook.name, name, length) != 0) continue;
    if (match.hook || (hook.name[length] != 0 && hook.name[length] != '_')) continue;
    void* known = nullptr;
    const int since = std::max(hook.since, match.per_thread ? first_with_per_thread_streams : 0);
    Call again{call.real, {to_word(name), to_word(&known), to_word(since), flags}};
    if (again.make() == CUDA_SUCCESS && known == *found) match.hook = &hook;
  }
  if (!match.hook) match.hook = first_match(cuda_api(), name, true);
  *found = wrapper_for(match, *found, true);
}

}  // namespace
}  // namespace cuda

const HookedApi& cuda_api() {
  static constexpr HookedApi api{cuda::driver_library, cuda::cuda_hooks, true, cuda::group_of};
  return api;
}

}  // namespace copyplan::intercept
