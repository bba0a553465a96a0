#include "transfer/host/allocation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "base/error.hpp"
#include "transfer/host/pages.hpp"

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

void fault_in(std::span<std::byte> memory, int threads) {
  std::atomic<Bytes> next{0};
  const auto work = [&] {
    for (Bytes offset = 0; (offset = next.fetch_add(huge_page_bytes)) < memory.size();) {
      touch(memory.subspan(offset, std::min(huge_page_bytes, memory.size() - offset)));
    }
  };
  // Starting a thread takes about as long as clearing one huge page, so each must get a few.
  const Bytes worthwhile = std::min<Bytes>(threads, memory.size() / (2 * huge_page_bytes));
  std::vector<std::jthread> helpers;
  try {
    while (helpers.size() + 1 < worthwhile) helpers.emplace_back(work);
  } catch (const std::system_error&) {
    // At the limit on threads, those that did start do it all.
  }
  work();
}

class HugePageBuffer final : public HostBuffer {
 public:
  HugePageBuffer(int node, Bytes size, int threads)
      : HostBuffer{Allocation::pageable, size}, mapping_{Mapping::huge(size, node)} {
    set_data(mapping_.data());
    fault_in({data(), size}, threads);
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
    if (fork_moves_pinned_pages()) hide_from_children({data(), size()});
  }

 private:
  std::unique_ptr<HostBuffer> memory_;
  std::unique_ptr<HostBuffer> registration_;
};

}  // namespace

std::unique_ptr<HostBuffer> allocate_pageable(Bytes size) { return std::make_unique<HeapBuffer>(size); }

std::unique_ptr<HostBuffer> allocate_huge_pages(int node, Bytes size, int threads) {
  return std::make_unique<HugePageBuffer>(node, size, threads);
}

std::unique_ptr<HostBuffer> allocate_pinned(Backend& backend, Allocator allocator, Bytes size, int threads) {
  if (allocator == Allocator::driver) return backend.allocate_host(Allocation::pinned, size);
  return allocate_pinned_on_node(backend, backend.device().numa_node, size, threads);
}

std::unique_ptr<HostBuffer> allocate_pinned_on_node(Backend& backend, int node, Bytes size, int threads) {
  return std::make_unique<RegisteredBuffer>(backend, allocate_huge_pages(node, size, threads));
}

}  // namespace copyplan
