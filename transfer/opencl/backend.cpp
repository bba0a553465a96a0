#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstring>

#include "base/error.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/opencl/api.hpp"
#include "transfer/opencl/context.hpp"
#include "transfer/opencl/image.hpp"
#include "transfer/opencl/program.hpp"
#include "transfer/opencl/step_runner.hpp"

namespace copyplan::opencl {
namespace {

cl_mem buffer_of(DevicePlace address) { return static_cast<cl_mem>(address.memory); }

Owned<cl_command_queue> create_queue(cl_context context, cl_device_id device, bool profiling) {
  return create("create a command queue", cl().clCreateCommandQueue, context, device,
                cl_command_queue_properties{profiling ? CL_QUEUE_PROFILING_ENABLE : 0U});
}

ContextOwner make_context(Owned<cl_context> handle, cl_device_id device) {
  auto queue = create_queue(handle.get(), device, false);
  return std::make_shared<Context>(Context{std::move(handle), device, std::move(queue)});
}

class OpenClEvent final : public Fence {
 public:
  // Flushes, since nobody may wait for the queue before this is polled.
  void take(Stream stream, cl_event event) {
    event_.reset(event);
    check(cl().clFlush(queue_of(stream)), "flush the queue");
  }

  bool reached() override {
    cl_int state = CL_QUEUED;
    check(cl().clGetEventInfo(event_.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
          "wait for a copy");
    if (state < 0) fail(state, "finish a copy");
    // Only a wait makes the command's writes visible for certain.
    if (state == CL_COMPLETE) wait();
    return state == CL_COMPLETE;
  }

  void wait() override {
    cl_event event = event_.get();
    check(cl().clWaitForEvents(1, &event), "wait for a copy");
  }

 private:
  Owned<cl_event> event_;
};

class OpenClBackend : public ProbeBackend {
 public:
  explicit OpenClBackend(ContextOwner context)
      : context_{std::move(context)}, device_{describe(context_->device)} {}

  const Device& device() const override { return device_; }
  // OpenCL does not tell what is free.
  Bytes free_device_bytes() override { return device_.memory_bytes; }

  std::optional<std::string> lacks(Strategy strategy) override {
    const auto svm = cl().clSVMAlloc ? device_info<cl_device_svm_capabilities>(context_->device,
                                                                               CL_DEVICE_SVM_CAPABILITIES)
                                     : 0;
    if (strategy.allocation == Allocation::svm && (svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER) == 0) {
      return "this device has no shared virtual memory";
    }
    if (strategy == Strategy{Allocation::pageable, Transfer::zero_copy} &&
        (svm & CL_DEVICE_SVM_FINE_GRAIN_SYSTEM) == 0) {
      return "kernels cannot reach pageable memory here, which takes system SVM";
    }
    return std::nullopt;
  }

  StreamOwner make_stream(bool profiling) override {
    return create_queue(context_->handle.get(), context_->device, profiling);
  }
  std::unique_ptr<Fence> make_fence() override { return std::make_unique<OpenClEvent>(); }
  DeviceMemory allocate_device(Bytes size) override { return opencl::allocate_device(*context_, size); }
  // Since nothing tells what is free, they are kept to a small part of the whole.
  DeviceMemory allocate_transient(Stream /*stream*/, Bytes size) override {
    return opencl::allocate_transient(*context_, size, device_.memory_bytes / 16);
  }
  std::unique_ptr<HostBuffer> allocate_host(Allocation /*allocation*/, Bytes size) override {
    auto buffer = pin(context_, nullptr, size);
    if (!pinning_brings_pages(device())) touch({buffer->data(), size});
    return buffer;
  }
  std::unique_ptr<HostBuffer> register_host(std::byte* data, Bytes size) override {
    return pin(context_, data, size);
  }
  std::unique_ptr<SharedBuffer> share(Strategy strategy, Direction direction, std::byte* data,
                                      Bytes size) override {
    return opencl::share(context_, strategy, direction, data, size);
  }

  std::span<const std::string_view> buffer_ways() const override {
    static constexpr auto ways =
        spelled("CL_MEM_READ_WRITE", "CL_MEM_ALLOC_HOST_PTR", "CL_MEM_USE_HOST_PTR", "CL_MEM_COPY_HOST_PTR",
                "CL_MEM_ALLOC_HOST_PTR|CL_MEM_COPY_HOST_PTR");
    return ways;
  }

  DeviceMemory create_buffer_as(std::string_view way, std::byte* host, Bytes size) override {
    const auto has = [&](std::string_view flag) { return way.find(flag) != std::string_view::npos; };
    cl_mem_flags flags = CL_MEM_READ_WRITE;
    if (has("ALLOC")) flags |= CL_MEM_ALLOC_HOST_PTR;
    if (has("USE")) flags |= CL_MEM_USE_HOST_PTR;
    if (has("COPY")) flags |= CL_MEM_COPY_HOST_PTR;
    return create_buffer(context_->handle.get(), flags, size, has("USE") || has("COPY") ? host : nullptr);
  }

  PinnedRange pinned_range_of(const std::byte* host) override {
    return opencl::pinned_range_of(*context_, host);
  }

  void require_room(DevicePlace end) override {
    std::size_t size = 0;
    check(cl().clGetMemObjectInfo(buffer_of(end), CL_MEM_SIZE, sizeof size, &size, nullptr),
          "use the cl_mem");
    if (end.offset > size) {
      throw Exception{Failure::bad_input,
                      fmt::format("the copy ends at byte {} of a cl_mem that has {}", end.offset, size)};
    }
  }

  bool admits_kernels(std::span<const DevicePlace> ends, Direction direction) override {
    return std::ranges::all_of(ends, [direction](DevicePlace end) {
      cl_mem_flags flags = 0;
      check(cl().clGetMemObjectInfo(buffer_of(end), CL_MEM_FLAGS, sizeof flags, &flags, nullptr),
            "use the cl_mem");
      return (flags & (direction == Direction::h2d ? CL_MEM_READ_ONLY : CL_MEM_WRITE_ONLY)) == 0;
    });
  }

  // A queue lives until its commands have ended.
  std::uint64_t identity_of(Stream stream) override {
    return reinterpret_cast<std::uintptr_t>(stream.handle);
  }

  void require_waitable(Stream /*stream*/) override {}

  void copy(Stream stream, Direction direction, const CopyBlock& block, Fence* after) override {
    cl_event event = nullptr;
    enqueue_copy(InOrder{stream}, direction, block, CL_FALSE, after ? &event : nullptr);
    if (after) static_cast<OpenClEvent*>(after)->take(stream, event);
  }

  bool copy_plainly(Stream stream, Direction direction, const CopyBlock& block) override {
    // A blocking write need not have arrived, and waiting once more for that costs more than waiting only
    // once.
    const bool up = direction == Direction::h2d;
    enqueue_copy(InOrder{stream}, direction, block, up ? CL_FALSE : CL_TRUE, nullptr);
    if (up) finish(stream, Wait::spin);
    return true;
  }

  void copy_on_device(Stream stream, DevicePlace to, DevicePlace from, Bytes size) override {
    check(cl().clEnqueueCopyBuffer(InOrder{stream}.queue(), buffer_of(from), buffer_of(to), from.offset,
                                   to.offset, size, 0, nullptr, nullptr),
          "copy on the device");
  }

  void copy_rows(Stream stream, Direction direction, const CopyRows& rows) override {
    const std::array<std::size_t, 3> origin{rows.device.offset, 0, 0};
    const std::array<std::size_t, 3> host_origin{};
    const std::array<std::size_t, 3> region{rows.width, rows.count, 1};
    const InOrder ordered{stream};
    const auto enqueue = [&](auto function) {
      check(function(ordered.queue(), buffer_of(rows.device), CL_FALSE, origin.data(), host_origin.data(),
                     region.data(), rows.device_pitch, 0, rows.host_pitch, 0, rows.host, 0, nullptr, nullptr),
            "copy a rectangle");
    };
    direction == Direction::h2d ? enqueue(cl().clEnqueueWriteBufferRect)
                                : enqueue(cl().clEnqueueReadBufferRect);
  }

  // Barriers between the pieces would order nothing that matters, and some drivers take time for each that
  // grows with the queue's length.
  void copy_each(Stream stream, Direction direction, const CopyPieces& pieces) override {
    const InOrder ordered{stream};
    for (const CopyPiece& piece : pieces.list) {
      if (is_empty(piece)) continue;
      const CopyBlock block{piece.host, {pieces.device_memory, piece.device_offset}, piece.size};
      enqueue_copy(ordered, direction, block, CL_FALSE, nullptr);
    }
  }

  void copy_batch(Stream /*stream*/, Direction /*direction*/, const CopyPieces& /*pieces*/) override {
    throw Exception{Failure::bad_input, "OpenCL has no batched copy"};
  }

  void copy_through_map(Stream stream, Direction direction, const CopyBlock& block) override {
    const InOrder ordered{stream};
    const bool up = direction == Direction::h2d;
    std::byte* mapped =
        map_buffer(ordered.queue(), buffer_of(block.device),
                   up ? CL_MAP_WRITE_INVALIDATE_REGION : CL_MAP_READ, block.device.offset, block.size);
    std::memmove(up ? mapped : block.host, up ? block.host : mapped, block.size);
    check(cl().clEnqueueUnmapMemObject(ordered.queue(), buffer_of(block.device), mapped, 0, nullptr, nullptr),
          "unmap a buffer");
  }

  bool has_kernels() const override { return launched_; }
  // Some drivers compile a kernel only at its first launch, so those that plans time get one with nothing to
  // move.
  void load_kernels() override {
    const Stream own{context_->own_queue.get()};
    const DeviceMemory memory = allocate_device(sizeof(Span));
    const PitchedAddress place{{memory.get()}, 1};
    move_rows(own, place, place, 1, 0);
    move_spans(own, memory.get(), memory.get(), memory.get(), 0);
    finish(own, Wait::spin);
    launched_ = true;
  }
  void move_rows(Stream stream, PitchedAddress to, PitchedAddress from, Bytes width, Bytes count) override {
    program().launch(KernelName::move_rows, stream, count + width * count / 16, Operand{to.address.memory},
                     to.address.offset, to.pitch, Operand{from.address.memory}, from.address.offset,
                     from.pitch, width, count);
  }
  void move_spans(Stream stream, void* to, void* from, void* table, Bytes count) override {
    program().launch(KernelName::move_spans, stream, count * 32, Operand{to}, Operand{from}, Operand{table},
                     count);
  }
  void move_strided(Stream stream, Direction direction, DevicePlace array, void* packed, Bytes size,
                    Bytes unit) override {
    program().launch(KernelName::move_strided, stream, size / unit, Operand{array.memory}, array.offset,
                     Operand{packed}, size, unit, cl_uint{direction == Direction::h2d});
  }
  void consume(Stream stream, Operand data, Bytes size, void* sum) override {
    program().launch(KernelName::consume, stream, size / 16, data, size, Operand{sum});
  }
  void produce(Stream stream, Operand data, Bytes size, std::uint8_t value) override {
    program().launch(KernelName::produce, stream, size / 16, data, size, cl_uint{value});
  }
  void occupy(Stream stream, std::uint32_t iterations, void* sink) override {
    program().launch(KernelName::occupy, stream, max_bytes, iterations, Operand{sink});
    flush(stream);
  }

  void call(Stream stream, std::function<void()> step) override {
    steps_.enqueue(*context_, stream, std::move(step));
  }

  void mark(Stream stream, Fence& fence) override {
    cl_event event = nullptr;
    check(cl().clEnqueueMarkerWithWaitList(queue_of(stream), 0, nullptr, &event), "mark the queue");
    static_cast<OpenClEvent&>(fence).take(stream, event);
  }

  void flush(Stream stream) override { check(cl().clFlush(queue_of(stream)), "flush the queue"); }

  void finish(Stream stream, Wait wait) override {
    if (wait == Wait::spin) return check(cl().clFinish(queue_of(stream)), "wait for the queue");
    // Some drivers spin in every wait, so this polls. Each nap is an eighth of the time so far, which bounds
    // both the delay and the number of naps.
    OpenClEvent event;
    mark(stream, event);
    for (const auto start = std::chrono::steady_clock::now(); !event.reached();) {
      std::this_thread::sleep_for((std::chrono::steady_clock::now() - start) / 8);
    }
  }

 private:
  virtual void enqueue_copy(const InOrder& ordered, Direction direction, const CopyBlock& block,
                            cl_bool blocking, cl_event* event) {
    const auto enqueue = [&](auto function, const char* doing) {
      check(function(ordered.queue(), buffer_of(block.device), blocking, block.device.offset, block.size,
                     block.host, 0, nullptr, event),
            doing);
    };
    direction == Direction::h2d ? enqueue(cl().clEnqueueWriteBuffer, "upload")
                                : enqueue(cl().clEnqueueReadBuffer, "download");
  }

  Program& program() {
    const std::lock_guard lock{building_};
    if (!program_) program_.emplace(*context_);
    return *program_;
  }

  ContextOwner context_;
  Device device_;
  std::mutex building_;
  std::optional<Program> program_;
  std::atomic<bool> launched_{false};
  StepRunner steps_;
};

// An image's region has no gaps, and only the driver's image calls reach it.
class ImageBackend final : public OpenClBackend {
 public:
  using OpenClBackend::OpenClBackend;

  std::optional<std::string> lacks(Strategy strategy) override {
    const Transfer how = strategy.transfer;
    if (how == Transfer::copy || how == Transfer::staged || how == Transfer::queued)
      return OpenClBackend::lacks(strategy);
    return "an image is copied only by the driver's image calls";
  }
  void require_room(DevicePlace /*end*/) override {}
  bool admits_kernels(std::span<const DevicePlace> /*ends*/, Direction /*direction*/) override {
    return false;
  }
  void copy_rows(Stream /*stream*/, Direction /*direction*/, const CopyRows& /*rows*/) override {
    throw Exception{Failure::bad_input, "an image is not copied as a buffer's rectangle"};
  }
  void copy_through_map(Stream /*stream*/, Direction /*direction*/, const CopyBlock& /*block*/) override {
    throw Exception{Failure::bad_input, "an image is not copied through a map"};
  }

 private:
  void enqueue_copy(const InOrder& ordered, Direction direction, const CopyBlock& block, cl_bool blocking,
                    cl_event* event) override {
    enqueue_image_copy(ordered.queue(), direction, block, blocking, event);
  }
};

ContextOwner share_context(void* context, void* device_id) {
  auto* const handle = static_cast<cl_context>(context);
  check(cl().clRetainContext(handle), "use the OpenCL context");
  return make_context(Owned<cl_context>{handle}, static_cast<cl_device_id>(device_id));
}

}  // namespace

std::shared_ptr<ProbeBackend> open(int ordinal) {
  auto* const device = static_cast<cl_device_id>(device_at(ordinal));
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM,
      reinterpret_cast<cl_context_properties>(device_info<cl_platform_id>(device, CL_DEVICE_PLATFORM)), 0};
  return std::make_shared<OpenClBackend>(make_context(
      create("open the device", cl().clCreateContext, properties.data(), 1U, &device, nullptr, nullptr),
      device));
}

std::shared_ptr<ProbeBackend> adopt(void* context, void* device_id) {
  return std::make_shared<OpenClBackend>(share_context(context, device_id));
}

std::shared_ptr<ProbeBackend> adopt_for_images(void* context, void* device_id) {
  return std::make_shared<ImageBackend>(share_context(context, device_id));
}

}  // namespace copyplan::opencl
