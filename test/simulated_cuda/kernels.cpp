#include "kernels.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "memory.hpp"

namespace simulated_cuda {
namespace {

enum class Access { read, write };

// The device has no HMM, so a kernel that strays from CUDA's own memory leaves its context with an error.
std::byte* reach(CUdeviceptr start, std::size_t size, Access access) {
  const Lock lock{state().mutex};
  const CUdeviceptr on_host = start & ~alias_bit;
  const Range* range = range_overlapping(on_host);
  if (!range || !holds(*range, on_host, size) || start - range->on_device() >= range->size ||
      (access == Access::write && range->read_only)) {
    throw Refusal{CUDA_ERROR_ILLEGAL_ADDRESS};
  }
  return range->bytes + (on_host - range->start);
}

void move_rows(const KernelArguments& arguments) {
  const auto [to, to_pitch, from, from_pitch, width, count] = arguments;
  if (width == 0 || count == 0) return;
  std::byte* const target = reach(to, (count - 1) * to_pitch + width, Access::write);
  const std::byte* const source = reach(from, (count - 1) * from_pitch + width, Access::read);
  for (std::size_t row = 0; row < count; ++row)
    std::memmove(target + row * to_pitch, source + row * from_pitch, width);
}

void move_spans(const KernelArguments& arguments) {
  const auto [to_base, from_base, table, count, unused, also_unused] = arguments;
  for (std::size_t i = 0; i < count; ++i) {
    std::array<std::uint64_t, 3> span{};
    std::memcpy(span.data(), reach(table + i * sizeof span, sizeof span, Access::read), sizeof span);
    const auto [to, from, size] = span;
    if (size == 0) continue;
    std::memmove(reach(to_base + to, size, Access::write), reach(from_base + from, size, Access::read), size);
  }
}

void move_strided(const KernelArguments& arguments) {
  const auto [array, packed, size, unit, unpacks, unused] = arguments;
  const auto word = [table = packed + (size + 7) / 8 * 8](std::size_t index) {
    std::uint64_t value = 0;
    std::memcpy(&value, reach(table + index * sizeof value, sizeof value, Access::read), sizeof value);
    return value;
  };
  const std::size_t width = word(0);
  std::vector<std::uint64_t> axes(2 * word(1));
  for (std::size_t i = 0; i < axes.size(); ++i) axes[i] = word(3 + i);
  std::vector<bool> mask(word(2));
  for (std::size_t i = 0; i < mask.size(); ++i)
    mask[i] = (word(3 + axes.size() + i / 8) >> i % 8 * 8 & 255) != 0;
  require(mask.empty() || unit == 1, CUDA_ERROR_MISALIGNED_ADDRESS);

  CUdeviceptr lowest = array;
  std::size_t extent = width;
  for (std::size_t i = 0; i < axes.size(); i += 2) {
    const auto span = static_cast<std::int64_t>((axes[i] - 1) * axes[i + 1]);
    lowest += std::min<std::int64_t>(span, 0);
    extent += std::abs(span);
  }
  std::byte* const strided = reach(lowest, extent, unpacks ? Access::write : Access::read);
  std::byte* const dense = reach(packed, size, unpacks ? Access::read : Access::write);
  for (std::size_t run = 0; run < size / width; ++run) {
    CUdeviceptr place = array;
    for (std::size_t i = 0, rest = run; i < axes.size(); rest /= axes[i], i += 2)
      place += rest % axes[i] * axes[i + 1];
    require(((place - array) | width) % unit == 0, CUDA_ERROR_MISALIGNED_ADDRESS);
    std::byte* const to = unpacks ? strided + (place - lowest) : dense + run * width;
    const std::byte* const from = unpacks ? dense + run * width : strided + (place - lowest);
    if (mask.empty()) std::memcpy(to, from, width);
    for (std::size_t i = 0; i < width && !mask.empty(); ++i) {
      if (mask[i % mask.size()]) to[i] = from[i];
    }
  }
}

std::byte* reach_aligned(CUdeviceptr start, std::size_t size, Access access) {
  require(size < 16 || start % 16 == 0, CUDA_ERROR_MISALIGNED_ADDRESS);
  return reach(start, size, access);
}

void consume(const KernelArguments& arguments) {
  const std::size_t size = arguments[1];
  if (size == 0) return;
  const std::byte* const data = reach_aligned(arguments[0], size, Access::read);
  unsigned sum = 0;
  for (std::size_t i = 0; i < size; ++i) sum += static_cast<unsigned>(data[i]);
  auto* const total = reinterpret_cast<unsigned*>(reach(arguments[2], sizeof sum, Access::write));
  std::atomic_ref{* total} += sum;
}

void produce(const KernelArguments& arguments) {
  const std::size_t size = arguments[1];
  if (size > 0)
    std::memset(reach_aligned(arguments[0], size, Access::write), static_cast<int>(arguments[2]), size);
}

// It sleeps, because a busy GPU takes no time from the CPU.
void occupy(const KernelArguments& arguments) {
  std::this_thread::sleep_for(std::chrono::nanoseconds{10} * arguments[0]);
}

constexpr std::array known_kernels{
    Kernel{"move_rows", {8, 8, 8, 8, 8, 8}, move_rows},
    Kernel{"move_spans", {8, 8, 8, 8}, move_spans},
    Kernel{"move_strided", {8, 8, 8, 8, 4}, move_strided},
    Kernel{"consume", {8, 8, 8}, consume},
    Kernel{"produce", {8, 8, 4}, produce},
    Kernel{"occupy", {4, 8}, occupy},
};

}  // namespace

const Kernel* find_kernel(std::string_view name) {
  for (const Kernel& kernel : known_kernels) {
    if (kernel.name == name) return &kernel;
  }
  return nullptr;
}

Work kernel_work(const CUDA_KERNEL_NODE_PARAMS& launch) {
  const Kernel* const kernel = state().functions.at(launch.func)->kernel;
  const std::uint64_t block = std::uint64_t{launch.blockDimX} * launch.blockDimY * launch.blockDimZ;
  require(launch.gridDimX > 0 && launch.gridDimY > 0 && launch.gridDimZ > 0 && block > 0 && block <= 1024);
  require(launch.kernelParams && !launch.extra);
  KernelArguments arguments{};
  for (std::size_t i = 0; i < arguments.size() && kernel->argument_sizes[i] > 0; ++i) {
    std::memcpy(&arguments[i], launch.kernelParams[i], kernel->argument_sizes[i]);
  }
  return {[kernel, arguments] { kernel->run(arguments); }, launch.func};
}

}  // namespace simulated_cuda
