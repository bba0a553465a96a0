// Times OpenCL's image copies from pageable memory, from pinned memory, and staged through pinned memory by
// threads. It uses nothing of copyplan, so under `copyplan run` its first column is the rerouted time.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <functional>
#include <thread>

#include "../intercept/opencl/rig.hpp"

namespace {

using namespace rig;

constexpr std::size_t most_bytes = 64 * mib;
constexpr std::size_t bands = 8;

// Threads that sleep between copies, as a guest's would.
class CopyThreads {
 public:
  CopyThreads() {
    for (std::size_t index = 1; index < count_; ++index) {
      threads_.emplace_back([this, index] {
        for (meeting_.arrive_and_wait(); to_; meeting_.arrive_and_wait()) copy_share(index);
      });
    }
  }
  ~CopyThreads() {
    to_ = nullptr;
    meeting_.arrive_and_wait();
  }

  void copy(unsigned char* to, const unsigned char* from, std::size_t size) {
    to_ = to;
    from_ = from;
    size_ = size;
    meeting_.arrive_and_wait();
    copy_share(0);
  }

 private:
  void copy_share(std::size_t index) {
    const std::size_t begin = size_ * index / count_;
    std::memcpy(to_ + begin, from_ + begin, size_ * (index + 1) / count_ - begin);
    meeting_.arrive_and_wait();
  }

  std::size_t count_ = std::clamp(std::thread::hardware_concurrency() / 2, 1U, 8U);
  std::barrier<> meeting_{static_cast<std::ptrdiff_t>(count_)};
  unsigned char* to_ = nullptr;
  const unsigned char* from_ = nullptr;
  std::size_t size_ = 0;
  std::vector<std::jthread> threads_;
};

struct Picture {
  const char* name;
  std::size_t width;
  std::size_t height;  // A multiple of the bands.
  std::size_t pixel_bytes;
};

class ImageCopies {
 public:
  ImageCopies(Rig& rig, const Picture& picture, bool up)
      : queue_{rig.queue},
        image_{rig.image(picture.pixel_bytes == 1 ? CL_R : CL_RGBA, {picture.width, picture.height, 1})},
        picture_{picture},
        up_{up} {}

  void whole(unsigned char* data) const { enqueue(0, picture_.height, data, nullptr); }

  void staged(unsigned char* data, unsigned char* pinned, CopyThreads& threads) const {
    const std::size_t rows = picture_.height / bands;
    const std::size_t size = rows * picture_.width * picture_.pixel_bytes;
    std::array<cl_event, bands> events{};
    for (std::size_t band = 0; band < bands; ++band) {
      if (up_) threads.copy(pinned + band * size, data + band * size, size);
      enqueue(band * rows, rows, pinned + band * size, &events[band]);
    }
    for (std::size_t band = 0; band < bands; ++band) {
      SUCCEEDS(clWaitForEvents(1, &events[band]));
      SUCCEEDS(clReleaseEvent(events[band]));
      if (!up_) threads.copy(data + band * size, pinned + band * size, size);
    }
  }

  // The median. Each round uses another part of `memory`, so that the data is not in cache.
  double milliseconds(Data& memory, const std::function<void(unsigned char*)>& copy) const {
    const std::size_t size = picture_.width * picture_.height * picture_.pixel_bytes;
    static std::size_t offset = 0;
    std::array<double, 9> times{};
    for (double& time : times) {
      if (offset + size > memory.size()) offset = 0;
      const auto start = std::chrono::steady_clock::now();
      copy(memory.data() + offset);
      SUCCEEDS(clFinish(queue_));
      time = std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count();
      offset += size;
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  void enqueue(std::size_t row, std::size_t rows, unsigned char* data, cl_event* event) const {
    const auto with = [&](auto function) {
      return function(queue_, image_, CL_FALSE, Triple{0, row, 0}.data(),
                      Triple{picture_.width, rows, 1}.data(), 0, 0, data, 0, nullptr, event);
    };
    SUCCEEDS(up_ ? with(clEnqueueWriteImage) : with(clEnqueueReadImage));
    SUCCEEDS(clFlush(queue_));
  }

  cl_command_queue queue_;
  cl_mem image_;
  Picture picture_;
  bool up_;
};

}  // namespace

int main() {
  Rig rig;
  CopyThreads threads;
  Data memory(6 * most_bytes, 1);
  cl_mem buffer = rig.buffer(most_bytes, CL_MEM_ALLOC_HOST_PTR);
  auto* const pinned = static_cast<unsigned char*>(clEnqueueMapBuffer(
      rig.queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, most_bytes, 0, nullptr, nullptr, nullptr));
  REQUIRE(pinned != nullptr);

  std::printf("%s\n%-18s %11s %9s %9s %6s\n",
              ask<std::array<char, 256>>(clGetDeviceInfo, rig.device, CL_DEVICE_NAME).data(), "",
              "ordinary ms", "pinned ms", "staged ms", "gain");
  for (const Picture& picture :
       {Picture{"1080p luma", 1920, 1080, 1}, Picture{"2160p luma", 3840, 2160, 1},
        Picture{"2160p RGBA", 3840, 2160, 4}, Picture{"4096x4096 RGBA", 4096, 4096, 4}}) {
    for (const bool up : {true, false}) {
      const ImageCopies copies{rig, picture, up};
      const double ordinary = copies.milliseconds(memory, [&](unsigned char* data) { copies.whole(data); });
      const double direct =
          copies.milliseconds(memory, [&](unsigned char* /*data*/) { copies.whole(pinned); });
      const double staged =
          copies.milliseconds(memory, [&](unsigned char* data) { copies.staged(data, pinned, threads); });
      std::printf("%-14s %-4s %10.3f %9.3f %9.3f %5.1fx\n", picture.name, up ? "up" : "down", ordinary,
                  direct, staged, ordinary / staged);
    }
  }
  SUCCEEDS(clEnqueueUnmapMemObject(rig.queue, buffer, pinned, 0, nullptr, nullptr));
}
