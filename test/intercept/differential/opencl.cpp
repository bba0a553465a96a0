#include <future>

#include "../opencl/rig.hpp"
#include "device.hpp"

namespace differential {
namespace {

using rig::Triple;

constexpr int out_of_order = 2;
constexpr std::size_t pixel = 4;
constexpr std::size_t image_side = 1024;

class OpenCl final : public Device {
 public:
  OpenCl() {
    for (int index = 0; index < buffer_count; ++index) {
      buffers_.at(index) = rig_.buffer(buffer_bytes);
      images_.at(index) = rig_.image(CL_RGBA, {image_side, image_side, 1});
      pinned_.at(index) = mapped();
      read_back_.at(index) = mapped();
    }
  }

  std::vector<Shape> shapes() const override {
    return {Shape::block, Shape::block, Shape::rows, Shape::slices, Shape::image};
  }
  int streams() const override { return out_of_order + 1; }
  int holdable() const override { return out_of_order; }
  bool are_ordered(int one, int other) const override { return one == other; }

  void fit(Copy& copy) const override {
    copy.blocking = copy.blocking || copy.variant % 4 != 0;
    if (copy.shape != Shape::image) return;
    copy.offset = 0;
    copy.width = copy.device_pitch = std::clamp(copy.width / pixel, std::size_t{1}, image_side) * pixel;
    copy.host_pitch = std::max(copy.host_pitch / pixel * pixel, copy.width);
    copy.rows = std::min(copy.rows, image_side);
  }

  Behaviour behaviour_of(const Copy& copy, int /*held*/) const override {
    return {copy.blocking, copy.blocking, true};
  }

  bool lets_in(const Copy& /*copy*/, int /*stream*/) const override { return true; }

  void enter_thread() override {}
  Byte* pinned_memory(int buffer) override { return pinned_.at(buffer); }

  int copy(const Copy& copy) override {
    cl_command_queue queue = queue_at(copy.stream);
    cl_mem buffer = buffers_.at(copy.buffer);
    cl_event event = nullptr;
    cl_event* const wanted = copy.variant % 3 == 0 ? &event : nullptr;
    const cl_bool blocking = copy.blocking ? CL_TRUE : CL_FALSE;
    const Triple zero{};
    const auto either = [&](auto write, auto read, cl_mem memory, auto... arguments) {
      const auto call = [&](auto function) {
        return function(queue, memory, blocking, arguments..., copy.host, 0, nullptr, wanted);
      };
      const cl_int status = copy.up ? call(write) : call(read);
      keep_order(copy.stream);
      return status;
    };
    cl_int status = CL_SUCCESS;
    if (copy.shape == Shape::image) {
      cl_mem image = images_.at(copy.buffer);
      const Triple region{copy.width / pixel, copy.rows, 1};
      const Triple origin{copy.offset, 0, 0};
      if (!copy.up)
        must(clEnqueueCopyBufferToImage(queue, buffer, image, 0, zero.data(), region.data(), 0, nullptr,
                                        nullptr));
      keep_order(copy.stream);
      status = either(clEnqueueWriteImage, clEnqueueReadImage, image, origin.data(), region.data(),
                      copy.host_pitch, std::size_t{0});
      if (copy.up && status == CL_SUCCESS)
        must(clEnqueueCopyImageToBuffer(queue, image, buffer, zero.data(), region.data(), 0, 0, nullptr,
                                        nullptr));
      keep_order(copy.stream);
    } else if (copy.rows > 1) {
      const std::size_t slices = copy.shape == Shape::slices ? 2 : 1;
      const Triple origin{copy.offset, 0, 0};
      const Triple region{copy.width, copy.rows / slices, slices};
      status = either(clEnqueueWriteBufferRect, clEnqueueReadBufferRect, buffer, origin.data(), zero.data(),
                      region.data(), copy.device_pitch, std::size_t{0}, copy.host_pitch, std::size_t{0});
    } else {
      status = either(clEnqueueWriteBuffer, clEnqueueReadBuffer, buffer, copy.offset, copy.width);
    }
    if (!event) return status;
    const auto type = rig::ask<cl_command_type>(clGetEventInfo, event, CL_EVENT_COMMAND_TYPE);
    must(clReleaseEvent(event));
    return status != CL_SUCCESS ? status : static_cast<int>(type) * 1000;
  }

  void fill(int stream, int buffer, std::size_t size, Byte value, int way) override {
    cl_command_queue queue = queue_at(stream);
    cl_mem memory = buffers_.at(buffer);
    struct Arguments {
      void* memory;
      std::size_t size;
      Byte value;
    } arguments{memory, size, value};
    const void* place = &arguments.memory;
    const auto native = [](void* given) {
      const auto& own = *static_cast<Arguments*>(given);
      std::memset(own.memory, own.value, own.size);
    };
    must(way % 2 == 1 && runs_native_kernels_
             ? clEnqueueNativeKernel(queue, native, &arguments, sizeof arguments, 1, &memory, &place, 0,
                                     nullptr, nullptr)
             : clEnqueueFillBuffer(queue, memory, std::vector<Byte>(16, value).data(), 16, 0, size, 0,
                                   nullptr, nullptr));
    keep_order(stream);
  }

  void sample(int stream, int buffer, std::size_t pitch, std::size_t count) override {
    const Triple zero{};
    const Triple column{1, count, 1};
    must(clEnqueueCopyBufferRect(queue_at(stream), buffers_.at(buffer), buffers_.back(), zero.data(),
                                 zero.data(), column.data(), pitch, 0, 1, 0, 0, nullptr, nullptr));
  }

  // A callback holds up no later command, so this waits for it.
  void call_back(int stream, std::function<void()> function) override {
    using Function = std::function<void()>;
    const auto run = [](cl_event /*event*/, cl_int /*state*/, void* owned) {
      (*std::unique_ptr<Function>{static_cast<Function*>(owned)})();
    };
    cl_command_queue queue = queue_at(stream);
    cl_event marker = nullptr;
    must(clEnqueueMarkerWithWaitList(queue, 0, nullptr, &marker));
    std::promise<void> called;
    must(clSetEventCallback(marker, CL_COMPLETE, run, new Function{[&] {
                              function();
                              called.set_value();
                            }}));
    must(clFlush(queue));
    called.get_future().wait();
    must(clReleaseEvent(marker));
  }

  std::function<void()> hold(int stream) override {
    cl_event gate = clCreateUserEvent(rig_.context, nullptr);
    must(clEnqueueBarrierWithWaitList(queue_at(stream), 1, &gate, nullptr));
    return [gate] {
      must(clSetUserEventStatus(gate, CL_COMPLETE));
      must(clReleaseEvent(gate));
    };
  }

  void order(int earlier, int later) override {
    cl_event event = nullptr;
    must(clEnqueueMarkerWithWaitList(queue_at(earlier), 0, nullptr, &event));
    must(clFlush(queue_at(earlier)));
    must(clEnqueueBarrierWithWaitList(queue_at(later), 1, &event, nullptr));
    must(clReleaseEvent(event));
    keep_order(later);
  }

  void finish(int stream) override { must(clFinish(queue_at(stream))); }

  std::string_view read(int stream, int buffer, std::size_t size) override {
    must(clEnqueueReadBuffer(queue_at(stream), buffers_.at(buffer), CL_TRUE, 0, size, read_back_.at(buffer),
                             0, nullptr, nullptr));
    return {reinterpret_cast<const char*>(read_back_.at(buffer)), size};
  }

 private:
  // PoCL 3.1 by itself loses the order of barriers in an out-of-order queue that threads share.
  cl_command_queue queue_at(int stream) const {
    if (stream != out_of_order) return stream == 0 ? rig_.queue : second_;
    thread_local const std::shared_ptr<std::remove_pointer_t<cl_command_queue>> own{
        clCreateCommandQueue(rig_.context, rig_.device, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, nullptr),
        clReleaseCommandQueue};
    return own.get();
  }
  Byte* mapped() {
    return static_cast<Byte*>(clEnqueueMapBuffer(rig_.queue, rig_.buffer(buffer_bytes, CL_MEM_ALLOC_HOST_PTR),
                                                 CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, buffer_bytes, 0,
                                                 nullptr, nullptr, nullptr));
  }
  void keep_order(int stream) {
    if (stream == out_of_order) must(clEnqueueBarrierWithWaitList(queue_at(stream), 0, nullptr, nullptr));
  }

  rig::Rig rig_;
  bool runs_native_kernels_ =
      (rig::ask<cl_device_exec_capabilities>(clGetDeviceInfo, rig_.device, CL_DEVICE_EXECUTION_CAPABILITIES) &
       CL_EXEC_NATIVE_KERNEL) != 0;
  cl_command_queue second_ = clCreateCommandQueue(rig_.context, rig_.device, 0, nullptr);
  std::array<cl_mem, buffer_count> buffers_{};
  std::array<cl_mem, buffer_count> images_{};
  std::array<Byte*, buffer_count> pinned_{};
  std::array<Byte*, buffer_count> read_back_{};
};

}  // namespace

std::unique_ptr<Device> open_device() { return std::make_unique<OpenCl>(); }

}  // namespace differential
