// What `plan --memory any` predicts, against a program that allocates, copies once and frees, and has nothing
// else pinned.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <regex>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "base/parse.hpp"
#include "cuda_calls.hpp"

namespace copyplan::bench {
namespace {

template <class Step>
Seconds timed(Step step) {
  const auto start = std::chrono::steady_clock::now();
  step();
  return std::chrono::steady_clock::now() - start;
}

// Plans are for data that is out of the cache. Large buffers are that anyway.
void push_out_of_cache([[maybe_unused]] const std::byte* host, [[maybe_unused]] Bytes size) {
#ifdef __x86_64__
  for (Bytes at = 0; size <= 64 * MiB && at < size; at += 64) _mm_clflush(host + at);
  _mm_mfence();
#endif
}

std::byte* allocate_touched(Bytes size) {
  auto* const host = static_cast<std::byte*>(std::malloc(size));
  for (Bytes at = 0; at < size; at += 4 * KiB) static_cast<volatile std::byte*>(host)[at] = std::byte{1};
  return host;
}

class BufferLives {
 public:
  BufferLives() = default;
  BufferLives(const BufferLives&) = delete;
  BufferLives& operator=(const BufferLives&) = delete;
  ~BufferLives() { cudaFree(device_); }

  Seconds of(std::string_view strategy, bool by_driver, Bytes size, bool shared) {
    if (strategy == "pinned/copy") return by_driver ? pinned_by_driver(size) : pinned_by_library(size);
    const bool registers = strategy == "registered/copy";
    if (strategy == "pageable/staged" && !mover_) {
      mover_ = make_mover();
      require(copyplan_mover_prepare(mover_.get()));
      exclusive_ = exclusive_handle_of(mover_.get());
    }
    copyplan_mover* const stager =
        strategy == "pageable/staged" ? (shared ? mover_ : exclusive_).get() : nullptr;
    std::byte* host = nullptr;
    const Seconds getting = timed([&] {
      host = allocate_touched(size);
      if (registers) require_cuda(cudaHostRegister(host, size, cudaHostRegisterDefault));
    });
    const Seconds copying = copy(host, size, stager);
    return getting + copying + timed([&] {
             if (registers) require_cuda(cudaHostUnregister(host));
             std::free(host);
           });
  }

 private:
  Seconds copy(std::byte* host, Bytes size, copyplan_mover* stager = nullptr) {
    push_out_of_cache(host, size);
    const Work work =
        stager ? our_copy(stager, device_, size, Direction::h2d) : plain_copy(device_, size, Direction::h2d);
    return timed([&] { work(host); });
  }

  Seconds pinned_by_driver(Bytes size) {
    std::byte* host = nullptr;
    const Seconds getting = timed([&] { host = allocated_by(cudaMallocHost, size); });
    const Seconds copying = copy(host, size);
    return getting + copying + timed([&] { require_cuda(cudaFreeHost(host)); });
  }

  // A buffer is released at once only after its mover has gone.
  Seconds pinned_by_library(Bytes size) {
    MoverOwner mover = make_mover();
    copyplan_buffer* buffer = nullptr;
    const Seconds getting =
        timed([&] { require(copyplan_buffer_allocate_pinned(mover.get(), size, &buffer)); });
    const Seconds copying = copy(static_cast<std::byte*>(copyplan_buffer_data(buffer)), size);
    mover.reset();
    return getting + copying + timed([&] { copyplan_buffer_free(buffer); });
  }

  std::byte* device_ = allocated_by(cudaMalloc, GiB);
  MoverOwner mover_{nullptr, copyplan_mover_free};
  MoverOwner exclusive_{nullptr, copyplan_mover_free};
};

// Staging uses an exclusive handle, as the calls that a plan prints do, unless it is `shared`.
void compare(BufferLives& lives, Bytes size, std::string_view strategy, bool by_driver, Seconds predicted,
             bool shared = false) {
  std::vector<Seconds> times(size < 64 * MiB ? 15 : size < GiB ? 3 : 1);
  for (Seconds& time : times) time = lives.of(strategy, by_driver, size, shared);
  std::ranges::sort(times);
  const Seconds measured = times[times.size() / 2];
  const double error = predicted / measured - 1;
  if (std::abs(error) > 0.25) record_miss();
  fmt::print("| {}, {}{} | the plan | {} | {} | {:+.0f}% | 25%{} |\n", format_size(size), strategy,
             shared      ? ", through a shared handle"
             : by_driver ? ""
                         : " from the library",
             format_time(predicted), format_time(measured), 100 * error,
             std::abs(error) > 0.25 ? ", missed" : "");
}

struct Advice {
  copyplan_candidate best{.struct_size = sizeof best};
  std::string text;
};

Advice advice_for(Bytes size, const char* exclude) {
  std::array<char, COPYPLAN_DEVICE_ID_SIZE> device{};
  require(copyplan_cuda_device_id(0, device.data()));
  const copyplan_request request{.struct_size = sizeof request,
                                 .bytes = size,
                                 .device = device.data(),
                                 .memory = COPYPLAN_MEMORY_ANY,
                                 .exclude = exclude};
  copyplan_plan* plan = nullptr;
  require(copyplan_plan_create(nullptr, &request, &plan));
  Advice advice;
  const char* text = nullptr;
  require(copyplan_plan_candidate(plan, 0, &advice.best));
  require(copyplan_plan_text(plan, &text));
  advice.text = text;
  copyplan_plan_free(plan);
  return advice;
}

// Only the plan's text has the time with the driver's allocator, where that is not the quicker.
void compare_with_driver(BufferLives& lives, Bytes size) {
  const std::string text = advice_for(size, nullptr).text;
  std::smatch time;
  if (std::regex_search(text, time, std::regex{"cudaMemcpy on pinned memory, (\\S+ \\S+) "}))
    compare(lives, size, "pinned/copy", true, parse_time(time[1].str()));
}

}  // namespace

void run_allocation_contests(Rotation& /*pageable*/) {
  constexpr auto sizes = std::to_array<Bytes>({64, 5000, 196'608, 1'500'000, 15'000'000, 100'000'000, GiB});
  BufferLives lives;
  for (const Bytes size : sizes) compare_with_driver(lives, size);
  // The library's ring comes last.
  for (const char* const exclude :
       {"pageable/copy,pageable/staged,registered/copy,write_combined/copy",
        "pinned/copy,pageable/staged,registered/copy,write_combined/copy", "write_combined/copy"}) {
    for (const Bytes size : sizes) {
      const auto [best, text] = advice_for(size, exclude);
      compare(lives, size, best.strategy, text.find("copyplan_buffer_allocate_pinned") == std::string::npos,
              Seconds{best.seconds});
      if (best.strategy == std::string_view{"pageable/staged"})
        compare(lives, size, best.strategy, true, Seconds{best.seconds}, true);
    }
  }
}

}  // namespace copyplan::bench
