// Streams 1 GiB from a mapped file into a busy stream, or registers new memory, in the turns that turns.py
// describes. A row such as "pieces_65536" names the bytes of each upload, and "pinned_65536" is the same from
// pinned memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <cuda_runtime_api.h>

#include "turns.hpp"

namespace {

using Word = std::uint64_t;
using Clock = std::chrono::steady_clock;
constexpr std::size_t file_bytes = std::size_t{1} << 30;
constexpr std::size_t bytes_per_kernel = 64 << 20;

void require(bool holds, const char* otherwise) {
  if (holds) return;
  std::cerr << otherwise << '\n';
  std::_Exit(1);
}
void require_success(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>{Clock::now() - start}.count();
}

class Streaming {
 public:
  Streaming() {
    std::iota(words_.begin(), words_.end(), Word{});
    const int file = open("/var/tmp", O_TMPFILE | O_RDWR, 0600);
    require(write(file, words_.data(), file_bytes) == file_bytes, "cannot write to /var/tmp");
    mapped_ = static_cast<char*>(mmap(nullptr, file_bytes, PROT_READ, MAP_SHARED, file, 0));
    require(mapped_ != MAP_FAILED, "cannot map the file");
    close(file);
    require_success(cudaMalloc(reinterpret_cast<void**>(&device_), file_bytes + bytes_per_kernel));
    require_success(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
  }

  double timed_round(const std::string& row) {
    if (row == "register") return timed_registration();
    const char* const source = row.starts_with("pinned") ? pinned() : mapped_;
    const std::size_t piece = std::stoul(row.substr(row.find('_') + 1));
    require_success(cudaMemsetAsync(device_, 0, file_bytes, stream_));
    require_success(cudaStreamSynchronize(stream_));
    const auto start = Clock::now();
    for (std::size_t at = 0; at < file_bytes; at += piece) {
      const std::size_t size = std::min(piece, file_bytes - at);
      require_success(cudaMemcpyAsync(device_ + at, source + at, size, cudaMemcpyHostToDevice, stream_));
      // The driver fills memory with a kernel.
      if ((at + size) / bytes_per_kernel > at / bytes_per_kernel)
        require_success(cudaMemsetAsync(device_ + file_bytes, 1, bytes_per_kernel, stream_));
    }
    require_success(cudaStreamSynchronize(stream_));
    return seconds_since(start);
  }

  std::uint32_t checksum() {
    require_success(cudaMemcpy(words_.data(), device_, file_bytes, cudaMemcpyDeviceToHost));
    Word sum = 0;
    for (const Word word : words_) sum = sum * 1'000'003 + word;
    return static_cast<std::uint32_t>(sum ^ (sum >> 32));
  }

 private:
  const char* pinned() {
    if (!pinned_) {
      require_success(cudaMallocHost(&pinned_, file_bytes));
      std::memcpy(pinned_, mapped_, file_bytes);
    }
    return static_cast<char*>(pinned_);
  }

  // The checksum shows that the device sees what the CPU then writes there.
  double timed_registration() {
    void* const memory =
        mmap(nullptr, 2 * file_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const auto start = Clock::now();
    require_success(cudaHostRegister(memory, 2 * file_bytes, cudaHostRegisterDefault));
    const double seconds = seconds_since(start);
    std::memcpy(memory, mapped_, bytes_per_kernel);
    require_success(cudaMemcpy(device_, memory, file_bytes, cudaMemcpyHostToDevice));
    require_success(cudaHostUnregister(memory));
    munmap(memory, 2 * file_bytes);
    return seconds;
  }

  std::vector<Word> words_ = std::vector<Word>(file_bytes / sizeof(Word));
  char* mapped_ = nullptr;
  void* pinned_ = nullptr;
  char* device_ = nullptr;
  cudaStream_t stream_ = nullptr;
};

}  // namespace

int main() {
  Streaming streaming;
  serve_turns([&](const std::string& row) { return streaming.timed_round(row); },
              [&](const std::string& /*row*/) { return streaming.checksum(); });
}
