#include "transfer/host/allocation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "transfer/host/pages.hpp"
#include "transfer/host/prefault.hpp"

namespace copyplan {
namespace {

class HeapBuffer final : public HostBuffer {
 public:
  explicit HeapBuffer(Bytes size) : HostBuffer{Allocation::pageable, size} {
    set_data(std::malloc(size));
    if (!data())
      throw Exception{Failure::failed, fmt::format("cannot allocate {} bytes of host memory", size)};
  }
  ~HeapBuffer() override { std::free(data()); }
};

class MappedBuffer final : public HostBuffer {
 public:
  MappedBuffer(Mapping mapping, Bytes size)
      : HostBuffer{Allocation::pageable, size}, mapping_{std::move(mapping)} {
    set_data(mapping_.data());
  }

 private:
  Mapping mapping_;
};

class RegisteredBuffer final : public HostBuffer {
 public:
  RegisteredBuffer(Backend& backend, std::unique_ptr<HostBuffer> memory)
      : HostBuffer{Allocation::pinned, memory->size()},
        memory_{std::move(memory)},
        registration_{backend.register_host(memory_->data(), size())} {
    set_data(memory_->data());
  }

 private:
  std::unique_ptr<HostBuffer> memory_;
  std::unique_ptr<HostBuffer> registration_;
};

}  // namespace

// Starting a thread takes about as long as clearing one huge page, so each must get a few.
ThreadPool short_lived_pool(int node, Bytes size, int threads) {
  return {static_cast<int>(std::min<Bytes>(threads, size / (2 * huge_page_bytes))),
          size < 4 * huge_page_bytes ? CpuList{} : Topology{}.cpus_near(node), false};
}

std::unique_ptr<HostBuffer> allocate_pageable(Bytes size) { return std::make_unique<HeapBuffer>(size); }

std::unique_ptr<HostBuffer> allocate_temporary(Bytes size) {
  // From this size on, malloc never has used pages to give.
  if (size < 32 * MiB) return allocate_pageable(size);
  return std::make_unique<MappedBuffer>(Mapping::huge(size, -1), size);
}

std::unique_ptr<HostBuffer> allocate_huge_pages(int node, Bytes size, int threads) {
  auto buffer = std::make_unique<MappedBuffer>(Mapping::shared(size, node), size);
  ThreadPool pool = short_lived_pool(node, size, threads);
  const std::span memory{buffer->data(), Mapping::shared_length(size)};
  if (prefault_shared(memory, pool) < size) touch(memory.first(size));
  return buffer;
}

std::unique_ptr<HostBuffer> allocate_pinned(Backend& backend, Allocator allocator, Bytes size, int threads) {
  if (allocator == Allocator::driver) return backend.allocate_host(Allocation::pinned, size);
  return allocate_pinned_on_node(backend, backend.device().numa_node, size, threads);
}

std::unique_ptr<HostBuffer> allocate_pinned_on_node(Backend& backend, int node, Bytes size, int threads) {
  return std::make_unique<RegisteredBuffer>(backend, allocate_huge_pages(node, size, threads));
}

std::unique_ptr<HostBuffer> allocate_pinned_unshared(Backend& backend, Bytes size, int threads) {
  const int node = backend.device().numa_node;
  auto buffer = std::make_unique<MappedBuffer>(Mapping::huge(size, node), size);
  ThreadPool pool = short_lived_pool(node, size, threads);
  hide_from_children({buffer->data(), size});
  touch_in_parallel({buffer->data(), size}, pool);
  return std::make_unique<RegisteredBuffer>(backend, std::move(buffer));
}

}  // namespace copyplan
