#pragma once

#include <memory>

#include "transfer/backend.hpp"

namespace copyplan {

// Pageable memory from the heap. Its pages may be untouched.
std::unique_ptr<HostBuffer> allocate_pageable(Bytes size);

// Pageable memory too, in huge pages where the kernel has them, and touched by up to `threads` threads.
std::unique_ptr<HostBuffer> allocate_huge_pages(int node, Bytes size, int threads);

// The huge-page allocator registers such memory, taken from the device's NUMA node.
std::unique_ptr<HostBuffer> allocate_pinned(Backend& backend, Allocator allocator, Bytes size, int threads);
std::unique_ptr<HostBuffer> allocate_pinned_on_node(Backend& backend, int node, Bytes size, int threads);

}  // namespace copyplan
