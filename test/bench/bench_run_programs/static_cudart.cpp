// Copies 1 GiB, or launches empty kernels, through a statically linked CUDA runtime, in the turns that
// turns.py describes.
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include <cuda_runtime_api.h>

#include "turns.hpp"

namespace {

using Word = std::uint64_t;
constexpr std::size_t block_bytes = std::size_t{1} << 30;
constexpr std::size_t block_words = block_bytes / sizeof(Word);
constexpr std::size_t page_words = 4096 / sizeof(Word);

void require_success(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::cerr << cudaGetErrorString(status) << '\n';
  std::_Exit(1);
}

double timed_launches(int threads) {
  constexpr int launches = 20'000;
  static auto* const kernel = [] {
    cudaLibrary_t library = nullptr;
    cudaKernel_t found = nullptr;
    const char* const code =
        ".version 6.0\n.target sm_60\n.address_size 64\n.visible .entry empty() { ret; }";
    require_success(cudaLibraryLoadData(&library, code, nullptr, nullptr, 0, nullptr, nullptr, 0));
    require_success(cudaLibraryGetKernel(&found, library, "empty"));
    return found;
  }();
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::jthread> launching(threads);
  for (std::jthread& thread : launching) {
    thread = std::jthread{[threads] {
      for (int i = 0; i < launches / threads; ++i)
        require_success(cudaLaunchKernel(kernel, 1, 1, nullptr, 0, nullptr));
    }};
  }
  launching.clear();
  require_success(cudaDeviceSynchronize());
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

class Copies {
 public:
  Copies() {
    std::iota(source_.get(), source_.get() + block_words, Word{});
    require_success(cudaMalloc(&device_, block_bytes));
    upload();
  }

  double timed_round(const std::string& row) {
    if (row.starts_with("launches")) return timed_launches(row == "launches" ? 1 : 4);
    // Every page differs from the last round's, so a chunk that was left out shows.
    for (std::size_t i = 0; i < block_words; i += page_words) ++source_[i];
    if (row != "cudart_up") upload();
    if (row == "cudart_down") result_ = untouched();

    const auto start = std::chrono::steady_clock::now();
    row == "cudart_up" ? upload() : download();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  }

  std::uint32_t checksum(const std::string& row) {
    if (!row.starts_with("cudart_down")) download();
    Word sum = 0;
    for (const Word word : std::span{result_.get(), block_words}) sum = sum * 1'000'003 + word;
    return static_cast<std::uint32_t>(sum ^ (sum >> 32));
  }

 private:
  using Block = std::unique_ptr<Word[]>;  // NOLINT(modernize-avoid-c-arrays): a vector would touch its pages.
  static Block untouched() { return Block{new Word[block_words]}; }

  void upload() {
    require_success(cudaMemcpy(device_, source_.get(), block_bytes, cudaMemcpyHostToDevice));
    require_success(cudaDeviceSynchronize());
  }
  void download() {
    require_success(cudaMemcpy(result_.get(), device_, block_bytes, cudaMemcpyDeviceToHost));
  }

  Block source_ = untouched();
  Block result_ = untouched();
  void* device_ = nullptr;
};

}  // namespace

int main() {
  Copies copies;
  serve_turns([&](const std::string& row) { return copies.timed_round(row); },
              [&](const std::string& row) { return copies.checksum(row); });
}
