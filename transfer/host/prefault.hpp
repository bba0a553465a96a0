#pragma once

#include <span>

#include "transfer/staging/thread_pool.hpp"

// A driver that pins untouched memory faults it in first, one small page at a time and on one thread. That is
// most of the cost of pinning. These functions do it beforehand, in huge pages and on the pool's threads.
// They change no byte, leave no advice on the memory, and leave to the driver whatever they cannot do.
namespace copyplan {

// For a new shared mapping. Returns how many bytes now have their pages.
Bytes prefault_shared(std::span<std::byte> memory, ThreadPool& pool);

// For memory of any kind, even such as the driver will refuse. It does nothing unless the memory is
// untouched, writable, and no file's on a disk.
Bytes prefault_foreign(std::span<std::byte> memory, ThreadPool& pool);

// Whether the calling thread's pages lie wherever it runs. Threads inherit that from the one that starts
// them.
bool has_default_numa_policy();

// For private memory of our own, which has asked for huge pages.
void touch_in_parallel(std::span<std::byte> memory, ThreadPool& pool);

// What the kernel takes to fault in this much in small pages, from timing a little of it once.
Seconds time_in_small_pages(Bytes size);

}  // namespace copyplan
