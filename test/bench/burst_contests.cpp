// The library in a stream of the caller's own, against cudaMemcpyAsync: in bursts, and one copy at a time.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "cuda_calls.hpp"

namespace copyplan::bench {
namespace {

class StreamContests {
 public:
  explicit StreamContests(Rotation& pageable) : pageable_{pageable} {
    require(copyplan_mover_prepare(mover_.get()));
    require_cuda(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }
  StreamContests(const StreamContests&) = delete;
  StreamContests& operator=(const StreamContests&) = delete;
  ~StreamContests() {
    cudaStreamDestroy(stream_);
    cudaFree(device_);
  }

  // The sources lie apart, and come in no order that a prefetcher could follow.
  void burst(Bytes size) {
    const Bytes pitch = size + 4 * KiB;
    const Bytes count = std::bit_floor(std::min<Bytes>(2048, most_bytes / pitch));
    const auto source = [=](std::byte* host, Bytes index) { return host + index * 37 % count * pitch; };
    const auto side = [&](auto upload) -> Side {
      return {pageable_.of(count * pitch), [=, this](std::byte* host) {
                for (Bytes index = 0; index < count; ++index)
                  upload(device_ + index * size, source(host, index));
                wait();
              }};
    };
    const Side ours = side([=, this](std::byte* to, std::byte* from) {
      require(copyplan_upload_nowait(mover_.get(), to, 0, from, size, stream_, nullptr));
    });
    const Side plain = side([=, this](std::byte* to, std::byte* from) { copy(to, from, size); });
    print_row(fmt::format("a burst of {} uploads of {}", count, format_size(size)), "cudaMemcpyAsync",
              race(plain, ours, size < 20'000 ? 21 : 7), size >= 256 * KiB ? 3 : 0.95);

    std::byte* const host = ours.take_host();
    ours.work(host);
    std::vector<std::byte> arrived(count * size);
    require_cuda(cudaMemcpy(arrived.data(), device_, arrived.size(), cudaMemcpyDeviceToHost));
    for (Bytes index = 0; index < count; ++index)
      require_equal(&arrived[index * size], source(host, index), size);
  }

  void single(Bytes size, Direction direction) {
    const bool up = direction == Direction::h2d;
    const Work plain = [&](std::byte* host) {
      up ? copy(device_, host, size) : copy(host, device_, size);
      wait();
    };
    const Work ours = [&](std::byte* host) {
      require(up ? copyplan_upload(mover_.get(), device_, 0, host, size, stream_, nullptr)
                 : copyplan_download(mover_.get(), host, device_, 0, size, stream_, nullptr));
      if (up) wait();
    };
    const Seconds rest{size < 128 * KiB ? 20e-6 : 1e-3};
    print_row(
        named(size, direction) + " in a stream, and a wait", "cudaMemcpyAsync",
        race({pageable_.of(size), plain}, {pageable_.of(size), ours}, size < 128 * KiB ? 1001 : 101, rest),
        0.95);
  }

 private:
  static constexpr Bytes most_bytes = 512 * MiB;

  void copy(void* to, const void* from, Bytes size) const {
    const bool up = from != device_;
    require_cuda(
        cudaMemcpyAsync(to, from, size, up ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost, stream_));
  }
  void wait() const { require_cuda(cudaStreamSynchronize(stream_)); }

  Rotation& pageable_;
  std::byte* device_ = allocated_by(cudaMalloc, most_bytes);
  MoverOwner mover_ = make_mover();
  cudaStream_t stream_ = nullptr;
};

}  // namespace

void run_stream_contests(Rotation& pageable) {
  constexpr auto sizes = std::to_array<Bytes>({1, 256, 8000, 20'000, 40'000, 64 * KiB, 100'000, 200'000,
                                               256 * KiB, 400'000, 600'000, MiB, 3'000'000, 15'000'000});
  StreamContests contests{pageable};
  for (const Bytes size : sizes) contests.burst(size);
  for (const Direction direction : both_directions) {
    for (const Bytes size : sizes) contests.single(size, direction);
  }
}

}  // namespace copyplan::bench
