#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "base/text.hpp"
#include "cuda_calls.hpp"

namespace copyplan::bench {
namespace {

// A new mapping for each run, which lasts until the next.
std::function<std::byte*()> new_mappings(Bytes size, int protection, int flags, int file) {
  return [=, last = std::shared_ptr<void>{}]() mutable {
    last.reset();
    void* const memory = mmap(nullptr, size, protection, flags, file, 0);
    if (memory == MAP_FAILED) throw std::runtime_error{"cannot map memory"};
    last = {memory, [size](void* mapped) { munmap(mapped, size); }};
    return static_cast<std::byte*>(memory);
  };
}

class CudaContests {
 public:
  explicit CudaContests(Rotation& ordinary) : ordinary_{ordinary} {
    require(copyplan_mover_prepare(mover_.get()));
  }

  void against_the_link() {
    contest("1 GiB up from pinned memory", "cudaMemcpyAsync loop", bare(GiB, Direction::h2d),
            {pinned_.of(GiB), ours(GiB, Direction::h2d)}, {GiB, GiB}, 9, 0.97);
    for (const auto& [size, target] : {std::pair{GiB, 0.9}, std::pair{256 * MiB, 0.85}}) {
      for (const Direction direction : {Direction::h2d, Direction::d2h}) {
        contest(named(size, direction), "pinned rate", bare(size, direction),
                {ordinary_.of(size), ours(size, direction)}, {size, size}, 15, target);
      }
    }
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses that a temporary Side frees its work.

  void against_cuda_memcpy() {
    block("1 GiB up", GiB, Direction::h2d, ordinary_.of(GiB), 3, 5);
    block("15 MB up", 15'000'000, Direction::h2d, ordinary_.of(15'000'000), 101, 4);
    block("15 MB down", 15'000'000, Direction::d2h, ordinary_.of(15'000'000), 101, 2);

    constexpr Bytes size = 256 * MiB;
    const Work deferred = [&](std::byte* host) {
      copyplan_ticket* ticket = nullptr;
      require(copyplan_upload_async(mover_.get(), device_, 0, host, size, nullptr, &ticket));
      finish();
      copyplan_ticket_free(ticket);
    };
    contest("256 MiB up, asynchronous", "cudaMemcpy", {ordinary_.of(size), plain(size, Direction::h2d)},
            {ordinary_.of(size), deferred}, {size, size}, 7, 0);
    block("256 MiB down into untouched pages", size, Direction::d2h,
          new_mappings(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1), 5, 6);

    const int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    if (write(file, ordinary_.of(size)(), size) != size) throw std::runtime_error{"cannot write to /var/tmp"};
    block("256 MiB up from a cached file", size, Direction::h2d,
          new_mappings(size, PROT_READ, MAP_SHARED, file), 7, 4);
    close(file);
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses that a temporary Side frees its work.

  void exclusive() {
    const MoverOwner second = exclusive_handle_of(mover_.get());
    const auto uploads = [&](Bytes size) -> Side {
      return {ordinary_.of(size), our_copy(second.get(), device_, size, Direction::h2d)};
    };
    constexpr Bytes size = 15'000'000;
    contest("1 GiB up, exclusive", "pinned rate", bare(GiB, Direction::h2d), uploads(GiB), {GiB, GiB}, 15,
            0.9);
    contest("15 MB up, exclusive", "cudaMemcpy", {ordinary_.of(size), plain(size, Direction::h2d)},
            uploads(size), {size, size}, 101, 4);
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses that a temporary Side frees its work.

  // As the tensors of a model go up.
  void separate_buffers(Bytes size, double target) {
    constexpr int count = 200;
    const auto each = [&](Rotation& from, auto upload) -> Side {
      return {[] { return nullptr; },
              [=, next = from.of(size), device = device_](std::byte* /*host*/) {
                for (int i = 0; i < count; ++i) upload(device + i % 64 * size, next());
                finish();
              }};
    };
    const Side link = each(pinned_, [=](std::byte* to, std::byte* from) {
      require_cuda(cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice));
    });
    const Side library = each(ordinary_, [=, this](std::byte* to, std::byte* from) {
      require(copyplan_upload(mover_.get(), to, 0, from, size, nullptr, nullptr));
    });
    print_row(fmt::format("{} buffers of {}, a call each", count, named(size, Direction::h2d)), "pinned rate",
              race(link, library, 7), target);
  }

  void pieces() {
    constexpr Bytes count = 1000;
    constexpr Bytes width = 256;
    constexpr Bytes pitch = 4 * width;
    const Work each = [&](std::byte* host) {
      for (Bytes at = 0; at < count * pitch; at += pitch) {
        require_cuda(cudaMemcpyAsync(device_ + at, host + at, width, cudaMemcpyHostToDevice));
      }
      finish();
    };
    std::vector<copyplan_piece> list(count);
    const Work listed = [&](std::byte* host) {
      for (Bytes i = 0; i < count; ++i) list[i] = {host + i * pitch, i * pitch, width};
      require(copyplan_upload_pieces(mover_.get(), device_, list.data(), count, nullptr, nullptr));
      finish();
    };
    const Side baseline{ordinary_.of(count * pitch), each};
    const Side library{ordinary_.of(count * pitch), listed};
    contest("1000 pieces of 256 B up", "a cudaMemcpyAsync each", baseline, library,
            {count * width, width, pitch, pitch}, 101, 30);

    // On a shared host, the rest lets other guests push the driver's code out of the cache. These rows tell
    // that cost, and the cost of fetching the pieces, from the remainder.
    print_row("The same, with no rest", "a cudaMemcpyAsync each", race(baseline, library, 101, Seconds{}),
              30);
    const auto same = [host = ordinary_.of(count * pitch)()] { return host; };
    const auto warmed = [&](const Work& work) -> Side {
      return {[=] {
                work(same());
                return same();
              },
              work};
    };
    print_row("The same, in cache and in a loop", "a cudaMemcpyAsync each",
              race(warmed(each), warmed(listed), 101, Seconds{}), 30);
  }

  void rows() {
    const copyplan_rows shape{sizeof shape, 16, 8 * MiB / 16, 32, 16};
    const Work native = [&](std::byte* host) {
      require_cuda(cudaMemcpy2D(host, 32, device_, 16, 16, shape.count, cudaMemcpyDeviceToHost));
    };
    const Work planned = [&](std::byte* host) {
      require(copyplan_download_rows(mover_.get(), host, device_, 0, &shape, nullptr, nullptr));
    };
    contest("8 MiB down in rows of 16 B", "cudaMemcpy2D", {ordinary_.of(16 * MiB), native},
            {ordinary_.of(16 * MiB), planned}, {8 * MiB, 16, 32, 16}, 21, 5);
  }

  void allocation() {
    const auto nothing = []() -> std::byte* { return nullptr; };
    const Work vendor = [](std::byte* /*host*/) {
      require_cuda(cudaFreeHost(allocated_by(cudaMallocHost, GiB)));
    };
    const Work planned = [&](std::byte* /*host*/) {
      copyplan_buffer* buffer = nullptr;
      require(copyplan_buffer_allocate_pinned(mover_.get(), GiB, &buffer));
      copyplan_buffer_free(buffer);
    };
    print_row("Allocate and free 1 GiB pinned", "cudaHostAlloc",
              race({nothing, vendor}, {nothing, planned}, 3), 5);
  }

  // Prints the size at which the library does worst against its limits of 5% or 0.3 µs.
  void every_size(Direction direction) {
    const auto excess = [](const Result& result) {
      return (result.ours - result.baseline) / std::max(result.baseline * 0.05, Seconds{0.3e-6});
    };
    std::pair<Bytes, Result> worst{0, {Seconds{1}, Seconds{0}}};
    for (Bytes power = 1; power <= 16 * MiB; power *= 2) {
      for (const Bytes size : {power, power + power / 2}) {
        const Side library{ordinary_.of(size), ours(size, direction)};
        verify(library, {size, size});
        // No thread is woken for a small copy, so none needs time to fall asleep.
        const bool small = size <= 128 * KiB;
        const Result result = race({ordinary_.of(size), plain(size, direction)}, library,
                                   small            ? 601
                                   : size < 2 * MiB ? 201
                                                    : 11,
                                   Seconds{small ? 10e-6 : 1100e-6});
        if (excess(result) > excess(worst.second)) worst = {size, result};
      }
    }
    const bool missed = excess(worst.second) > 1;
    if (missed) record_miss();
    fmt::print("| Worst of 1 B to 24 MiB: {} | cudaMemcpy | {} | {} | {:+.2f} µs | +5% or +0.3 µs{} |\n",
               named(worst.first, direction), format_time(worst.second.baseline),
               format_time(worst.second.ours), (worst.second.ours - worst.second.baseline).count() * 1e6,
               missed ? ", missed" : "");
  }

 private:
  struct Spread {
    Bytes size;
    Bytes width;
    Bytes host_pitch = 0;
    Bytes device_pitch = 0;
  };

  Work plain(Bytes size, Direction direction) const { return plain_copy(device_, size, direction); }
  Work ours(Bytes size, Direction direction) const {
    return our_copy(mover_.get(), device_, size, direction);
  }

  Side bare(Bytes size, Direction direction) {
    return {
        pinned_.of(size), [=, this](std::byte* host) {
          const bool up = direction == Direction::h2d;
          require_cuda(cudaMemcpyAsync(up ? device_ : host, up ? host : device_, size, cudaMemcpyDefault));
          finish();
        }};
  }

  // The device first gets other bytes than the host has, so the two agree only if all crossed.
  void verify(const Side& side, const Spread& spread) {
    const Bytes count = spread.size / spread.width;
    const Bytes span = std::max(spread.size, count * spread.device_pitch);
    std::byte* const host = side.take_host();
    for (Bytes at = 0; at < span; at += 8) {
      state_ = state_ * 6364136223846793005 + 1;
      std::memcpy(check_ + at, &state_, 8);
    }
    require_cuda(cudaMemcpy(device_, check_, span, cudaMemcpyHostToDevice));
    side.work(host);
    require_cuda(cudaMemcpy(check_, device_, span, cudaMemcpyDeviceToHost));
    for (Bytes row = 0; row < count; ++row) {
      require_equal(host + row * spread.host_pitch, check_ + row * spread.device_pitch, spread.width);
    }
  }

  void contest(const std::string& work, const std::string& baseline_name, const Side& baseline,
               const Side& library, const Spread& spread, int samples, double target) {
    verify(library, spread);
    // Helpers stay awake for longer after a long copy.
    const Seconds rest{spread.size > 2 * MiB ? 3.1e-3 : 2e-3};
    print_row(work, baseline_name, race(baseline, library, samples, rest), target);
  }

  void block(const std::string& work, Bytes size, Direction direction,
             const std::function<std::byte*()>& hosts, int samples, double target) {
    contest(work, "cudaMemcpy", {hosts, plain(size, direction)}, {hosts, ours(size, direction)}, {size, size},
            samples, target);
  }  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses that a temporary Side frees its work.

  Rotation& ordinary_;
  std::byte* device_ = allocated_by(cudaMalloc, GiB);
  std::byte* check_ = allocated_by(cudaMallocHost, GiB);
  Rotation pinned_{{allocated_by(cudaMallocHost, GiB), GiB}};
  MoverOwner mover_ = make_mover();
  std::uint64_t state_ = 1;
};

}  // namespace

void run_cuda_contests(Rotation& ordinary) {
  CudaContests contests{ordinary};
  contests.against_the_link();
  contests.against_cuda_memcpy();
  contests.exclusive();
  contests.separate_buffers(11'000'000, 0.7);
  contests.separate_buffers(1'000'000, 0);
  contests.pieces();
  contests.rows();
  contests.allocation();
  contests.every_size(Direction::h2d);
  contests.every_size(Direction::d2h);
}

}  // namespace copyplan::bench
