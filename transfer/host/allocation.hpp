#pragma once

#include <memory>

#include "transfer/backend.hpp"
#include "transfer/staging/thread_pool.hpp"

namespace copyplan {

// As many of `threads` threads as are worth starting to fill `size` bytes of new memory.
ThreadPool short_lived_pool(int node, Bytes size, int threads);

// Pageable memory from the heap. Its pages may be untouched.
std::unique_ptr<HostBuffer> allocate_pageable(Bytes size);

// Pageable memory that one copy fills and drops. Huge pages spare a large one most of its faults.
std::unique_ptr<HostBuffer> allocate_temporary(Bytes size);

// Pageable memory too, in huge pages where the kernel has them, which up to `threads` threads fault in. A
// forked child shares it, as it does the vendors' pinned memory.
std::unique_ptr<HostBuffer> allocate_huge_pages(int node, Bytes size, int threads);

// The huge-page allocator registers such memory, taken from the device's NUMA node.
std::unique_ptr<HostBuffer> allocate_pinned(Backend& backend, Allocator allocator, Bytes size, int threads);
std::unique_ptr<HostBuffer> allocate_pinned_on_node(Backend& backend, int node, Bytes size, int threads);

// For the library's own use: a forked child does not have it. It gets huge pages on older kernels too.
std::unique_ptr<HostBuffer> allocate_pinned_unshared(Backend& backend, Bytes size, int threads);

}  // namespace copyplan
