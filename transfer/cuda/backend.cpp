#include <algorithm>
#include <atomic>
#include <mutex>

#include "base/error.hpp"
#include "transfer/cuda/api.hpp"
#include "transfer/cuda/context.hpp"
#include "transfer/cuda/kernel_module.hpp"
#include "transfer/cuda/last_steps.hpp"

namespace copyplan::cuda {
namespace {

CUstream raw(Stream stream) { return static_cast<CUstream>(stream.handle); }
CUdeviceptr raw(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
CUdeviceptr raw(DevicePlace address) { return raw(address.memory) + address.offset; }

// Whoever gets the error goes on to reuse or free what the stream works on. So a wait that fails is repeated,
// until it has waited or the stream is plainly one that runs nothing more.
template <class Handle>
void wait_with(CUresult (*synchronise)(Handle), Handle handle, const char* doing) {
  constexpr int repeats = 8;
  const CUresult first = synchronise(handle);
  if (first == CUDA_SUCCESS) return;
  for (int i = 0; i < repeats; ++i) {
    if (synchronise(handle) == CUDA_SUCCESS) break;
  }
  fail(first, doing);
}

bool is_pageable(const std::byte* host) {
  unsigned type = CU_MEMORYTYPE_HOST;
  CUpointer_attribute asked = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  void* answer = &type;
  return driver().cuPointerGetAttributes(1, &asked, &answer, raw(host)) == CUDA_SUCCESS && type == 0;
}

class CudaEvent final : public Fence {
 public:
  CudaEvent(ContextOwner context, Wait wait) : context_{std::move(context)} {
    const unsigned flags = CU_EVENT_DISABLE_TIMING | (wait == Wait::block ? CU_EVENT_BLOCKING_SYNC : 0);
    check(driver().cuEventCreate(&event_, flags), "create an event");
  }
  CudaEvent(const CudaEvent&) = delete;
  CudaEvent& operator=(const CudaEvent&) = delete;
  ~CudaEvent() override {
    context_->release([&](const Driver& api) { api.cuEventDestroy(event_); });
  }

  void record(Stream stream) { check(driver().cuEventRecord(event_, raw(stream)), "record an event"); }
  void wait() override { wait_with(driver().cuEventSynchronize, event_, "wait for a copy"); }
  bool reached() override {
    const CUresult result = driver().cuEventQuery(event_);
    if (result == CUDA_ERROR_NOT_READY) return false;
    check(result, "wait for a copy");
    return true;
  }

 private:
  ContextOwner context_;
  CUevent event_ = nullptr;
};

class CudaBackend final : public ProbeBackend {
 public:
  CudaBackend(Device device, CUcontext context)
      : device_{std::move(device)},
        context_{std::make_shared<Context>(device_at(device_.ordinal), context)},
        max_pitch_{static_cast<Bytes>(attribute(context_->device(), CU_DEVICE_ATTRIBUTE_MAX_PITCH))} {
    if (!context_->is_new()) return;
    try {
      // Only now is it certain that there is no kernel to wait for.
      const DeviceScope scope{*this};
      load_kernels();
    } catch (const KernelsUnsupported& error) {
      why_no_kernels_ = error.what();
    } catch (const Exception&) {
      // Whoever needs them tries again, and gets the reason.
    }
  }

  const Device& device() const override { return device_; }
  Bytes free_device_bytes() override { return cuda::free_device_bytes(); }

  // WSL2 does not tell its limit. It is recognised by the other address that it gives registered memory.
  bool limits_pinning() const override {
    return attribute(context_->device(), CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM) == 0;
  }

  std::optional<std::string> lacks(Strategy strategy) override {
    const auto has = [&](CUdevice_attribute which) { return attribute(context_->device(), which) != 0; };
    if (strategy.allocation == Allocation::registered) {
      if (!has(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED)) return "this device cannot register host memory";
      if (strategy.transfer == Transfer::kernel &&
          !has(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM)) {
        return "kernels see registered memory at another address on this device";
      }
    }
    if (strategy.allocation == Allocation::managed) {
      if (!has(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)) return "this device has no managed memory";
      if (strategy.transfer == Transfer::prefetch && !has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)) {
        return "this device cannot prefetch managed memory";
      }
    }
    if (strategy == Strategy{Allocation::pageable, Transfer::zero_copy} &&
        !has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)) {
      return "kernels cannot reach pageable memory here, which takes HMM or ATS";
    }
    if (why_no_kernels_ && traits(strategy).needs_kernel) return why_no_kernels_;
    if (strategy.transfer == Transfer::batch && !api_.copy_batch) {
      return "batched copies need a toolkit and a driver for CUDA 12.8 or later";
    }
    return std::nullopt;
  }

  ContextId context_id() const override { return context_->id(); }
  bool context_lives() const override { return context_->live_handle() != nullptr; }
  ContextView context_for(Stream stream, const void* device_memory) const override {
    return choose_context(*context_, raw(stream), device_memory);
  }
  std::shared_ptr<Backend> open_in(ContextView other) const override {
    return std::make_shared<CudaBackend>(device_, static_cast<CUcontext>(other.handle));
  }

  bool try_upload_pageable(Stream stream, const CopyBlock& block) override {
    const bool is_default = is_legacy(stream) || raw(stream) == CU_STREAM_PER_THREAD;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return has_read(block.host) && (!is_default || context_->is_current()) &&
           api_.cuStreamIsCapturing(raw(stream), &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE &&
           api_.cuMemcpyHtoDAsync(raw(block.device), block.host, block.size, raw(stream)) == CUDA_SUCCESS;
  }

  StreamOwner make_stream(bool /*profiling*/) override {
    CUstream stream = nullptr;
    check(api_.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
    return {stream, [context = context_](CUstream owned) {
              context->release([&](const Driver& api) { api.cuStreamDestroy(owned); });
            }};
  }

  std::unique_ptr<Fence> make_fence() override { return std::make_unique<CudaEvent>(context_, Wait::spin); }
  DeviceMemory allocate_device(Bytes size) override { return cuda::allocate_device(context_, size); }
  DeviceMemory allocate_transient(Stream stream, Bytes size) override {
    return transient_.allocate(raw(stream), size);
  }
  std::unique_ptr<HostBuffer> allocate_host(Allocation allocation, Bytes size) override {
    return cuda::allocate_host(context_, allocation, size);
  }
  std::unique_ptr<HostBuffer> register_host(std::byte* data, Bytes size) override {
    return cuda::register_host(context_, data, size);
  }
  std::unique_ptr<SharedBuffer> share(Strategy strategy, Direction /*direction*/, std::byte* data,
                                      Bytes size) override {
    return cuda::share(context_, strategy, data, size);
  }

  PinnedRange pinned_range_of(const std::byte* host) override { return cuda::pinned_range_of(host); }

  // A pointer does not tell where its buffer ends: allocators hand out parts of mappings, or join several.
  void require_room(DevicePlace /*end*/) override {}

  // Frameworks cut their small arrays from a few large allocations, so one answer often serves many.
  bool admits_kernels(std::span<const DevicePlace> ends, Direction /*direction*/) override {
    AddressRange owned;
    return std::ranges::all_of(ends, [&](DevicePlace end) {
      const CUdeviceptr last = raw(end) - 1;
      if (!owned.contains(last)) owned = context_->owned_around(last);
      return owned.contains(last);
    });
  }

  std::uint64_t identity_of(Stream stream) override {
    // A new stream may get the handle of one that was destroyed and still has work. So without ids, only the
    // legacy stream is recognised, and any other is taken for a new stream each time.
    if (!api_.cuStreamGetId) return is_legacy(stream) ? 0 : ++unknown_streams_;
    unsigned long long id = 0;
    check(api_.cuStreamGetId(raw(stream), &id), "use the stream");
    return id;
  }

  std::uint64_t identity_behind_steps(Stream stream) override {
    if (api_.cuStreamGetId) return identity_of(stream);
    require_waitable(stream);
    last_steps_.follow(raw(stream));
    return reinterpret_cast<std::uintptr_t>(stream.handle);
  }

  void require_waitable(Stream stream) override {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    check(api_.cuStreamIsCapturing(raw(stream), &status), "use the stream");
    if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
      throw Exception{Failure::bad_input,
                      "the stream is being captured into a graph, which cannot hold this copy"};
    }
  }

  void copy(Stream stream, Direction direction, const CopyBlock& block, Fence* after) override {
    if (direction == Direction::h2d) {
      check(api_.cuMemcpyHtoDAsync(raw(block.device), block.host, block.size, raw(stream)), "upload");
    } else {
      check(api_.cuMemcpyDtoHAsync(block.host, raw(block.device), block.size, raw(stream)), "download");
    }
    if (after) mark(stream, *after);
  }

  bool copy_plainly(Stream stream, Direction direction, const CopyBlock& block) override {
    // The legacy stream too: a copy in it would ruin the capture of any stream that it waits for.
    require_waitable(stream);
    // Only the default stream has a call that promises to be done with the host's memory.
    if (!is_legacy(stream)) {
      // The driver may read pageable memory at once, though earlier work has yet to write it.
      if (direction == Direction::h2d && api_.cuStreamQuery(raw(stream)) != CUDA_SUCCESS)
        finish(stream, Wait::spin);
      copy(stream, direction, block, nullptr);
      if (direction == Direction::h2d && has_read(block.host)) return false;
      finish(stream, Wait::spin);
      return true;
    }
    if (direction == Direction::h2d) {
      check(api_.cuMemcpyHtoD(raw(block.device), block.host, block.size), "upload");
      return false;
    }
    check(api_.cuMemcpyDtoH(block.host, raw(block.device), block.size), "download");
    return true;
  }

  void upload_pageable(Stream stream, const CopyBlock& block) override {
    copy(stream, Direction::h2d, block, nullptr);
    if (!buffers_pageable_) finish(stream, Wait::spin);
  }

  void copy_on_device(Stream stream, DevicePlace to, DevicePlace from, Bytes size) override {
    check(api_.cuMemcpyDtoDAsync(raw(to), raw(from), size, raw(stream)), "copy on the device");
  }

  Bytes max_pitch() const override { return max_pitch_; }
  void copy_rows(Stream stream, Direction direction, const CopyRows& rows) override {
    if (std::max(rows.host_pitch, rows.device_pitch) > max_pitch_) {
      // Rows that lie gigabytes apart are few.
      for (Bytes row = 0; row < rows.count; ++row) {
        copy(stream, direction,
             {rows.host + row * rows.host_pitch, rows.device + row * rows.device_pitch, rows.width}, nullptr);
      }
      return;
    }
    const bool up = direction == Direction::h2d;
    CUDA_MEMCPY2D shape{};
    shape.srcMemoryType = up ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
    shape.dstMemoryType = up ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
    shape.srcHost = shape.dstHost = rows.host;
    shape.srcDevice = shape.dstDevice = raw(rows.device);
    shape.srcPitch = up ? rows.host_pitch : rows.device_pitch;
    shape.dstPitch = up ? rows.device_pitch : rows.host_pitch;
    shape.WidthInBytes = rows.width;
    shape.Height = rows.count;
    check(api_.cuMemcpy2DAsync(&shape, raw(stream)), "copy a rectangle");
  }

  void copy_batch([[maybe_unused]] Stream stream, [[maybe_unused]] Direction direction,
                  [[maybe_unused]] const CopyPieces& pieces) override {
    if (const auto reason = lacks({Allocation::pageable, Transfer::batch}))
      throw Exception{Failure::failed, *reason};
#if CUDA_VERSION >= 12080
    std::vector<CUdeviceptr> to;
    std::vector<CUdeviceptr> from;
    std::vector<std::size_t> sizes;
    for (const CopyPiece& piece : pieces.list) {
      if (is_empty(piece)) continue;
      to.push_back(raw({pieces.device_memory, piece.device_offset}));
      from.push_back(raw(piece.host));
      sizes.push_back(piece.size);
    }
    if (direction == Direction::d2h) to.swap(from);
    CUmemcpyAttributes attributes{};
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    std::size_t first = 0;
    std::size_t failed = 0;
    // The call refuses the default stream. The thread's own stream is ordered after that one.
    const Stream used = is_legacy(stream) ? Stream{CU_STREAM_PER_THREAD} : stream;
    check(api_.copy_batch(to.data(), from.data(), sizes.data(), sizes.size(), &attributes, &first, 1, &failed,
                          raw(used)),
          "copy a batch");
    if (used != stream) finish(used, Wait::spin);
#endif
  }

  void copy_through_map(Stream /*stream*/, Direction /*direction*/, const CopyBlock& /*block*/) override {
    throw Exception{Failure::bad_input, "CUDA cannot map device memory into the host"};
  }

  bool has_kernels() const override { return loaded_; }
  void load_kernels() override { kernels(); }
  void move_rows(Stream stream, PitchedAddress to, PitchedAddress from, Bytes width, Bytes count) override {
    kernels().launch(kernels().move_rows, raw(stream), width * count / 4, raw(to.address), to.pitch,
                     raw(from.address), from.pitch, width, count);
  }
  void move_spans(Stream stream, void* to, void* from, void* table, Bytes count) override {
    kernels().relaunch(kernels().move_spans, raw(stream), count * 32, to, from, table, count);
  }
  void move_strided(Stream stream, Direction direction, DevicePlace array, void* packed, Bytes size,
                    Bytes unit) override {
    kernels().launch(kernels().move_strided, raw(stream), size / unit, raw(array), packed, size, unit,
                     unsigned{direction == Direction::h2d});
  }
  void consume(Stream stream, Operand data, Bytes size, void* sum) override {
    kernels().launch(kernels().consume, raw(stream), size / 16, data.memory, size, sum);
  }
  void produce(Stream stream, Operand data, Bytes size, std::uint8_t value) override {
    kernels().launch(kernels().produce, raw(stream), size / 16, data.memory, size, unsigned{value});
  }
  void occupy(Stream stream, std::uint32_t iterations, void* sink) override {
    kernels().launch(kernels().occupy, raw(stream), max_bytes, iterations, sink);
  }

  void call(Stream stream, std::function<void()> step) override {
    using Step = std::function<void()>;
    const auto run = [](void* owned) { (*std::unique_ptr<Step>{static_cast<Step*>(owned)})(); };
    auto* const owned = new Step{std::move(step)};
    const CUresult result = api_.cuLaunchHostFunc(raw(stream), run, owned);
    if (result != CUDA_SUCCESS) delete owned;
    check(result, "enqueue a staging step");
    if (!api_.cuStreamGetId) last_steps_.note(raw(stream));
  }

  void mark(Stream stream, Fence& fence) override { static_cast<CudaEvent&>(fence).record(stream); }

  void finish(Stream stream, Wait wait) override {
    if (wait == Wait::spin) return wait_with(api_.cuStreamSynchronize, raw(stream), "wait for the stream");
    try {
      CudaEvent event{context_, Wait::block};
      event.record(stream);
      event.wait();
    } catch (const Exception&) {
      finish(stream, Wait::spin);  // It needs no event, and reports a fault of the stream's own.
    }
  }

 private:
  static bool is_legacy(Stream stream) { return !stream.handle || raw(stream) == CU_STREAM_LEGACY; }

  // Whether an asynchronous upload from here has read its source by the time that the call returns.
  bool has_read(const std::byte* host) const { return buffers_pageable_ && is_pageable(host); }

  ThreadSettings enter() override { return context_->enter(); }
  void leave(ThreadSettings before) noexcept override { context_->leave(before); }

  KernelModule& kernels() {
    const std::lock_guard lock{loading_};
    if (!kernels_) kernels_.emplace(context_);
    loaded_ = true;
    return *kernels_;
  }

  const Driver& api_ = driver();
  Device device_;
  ContextOwner context_;
  Bytes max_pitch_;
  // A device that shares the host's page tables reads pageable memory when its stream gets there.
  bool buffers_pageable_ =
      attribute(context_->device(), CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) == 0;
  std::mutex loading_;
  std::optional<KernelModule> kernels_;
  std::atomic<bool> loaded_{false};
  std::optional<std::string> why_no_kernels_;  // Only the constructor sets it.
  std::atomic<std::uint64_t> unknown_streams_{0};
  LastSteps last_steps_{context_};
  TransientPool transient_{context_};
};

}  // namespace

std::shared_ptr<ProbeBackend> open(int ordinal) {
  return std::make_shared<CudaBackend>(describe(ordinal), current_context_on(device_at(ordinal)));
}

}  // namespace copyplan::cuda
