#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <cstdint>

// It is all in this header, since the preloaded library links nothing but libc.
namespace copyplan {

// systemd's @system-service filter lacks mincore, and kills a process that calls it.
inline bool may_call_mincore() { return prctl(PR_GET_SECCOMP) == 0; }

inline int open_pagemap() { return open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC); }

// Whether the page at `address` has been faulted in. True if the kernel will not say.
inline bool is_resident(const void* address) {
  const auto page_bytes = static_cast<std::uintptr_t>(getpagesize());
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / page_bytes;
  if (may_call_mincore()) {
    unsigned char state = 1;
    mincore(reinterpret_cast<void*>(page * page_bytes), 1, &state);
    return (state & 1) != 0;
  }
  const int pagemap = open_pagemap();
  if (pagemap < 0) return true;
  std::uint64_t entry = 0;
  const bool known = pread(pagemap, &entry, sizeof entry, static_cast<off_t>(page * sizeof entry)) > 0;
  close(pagemap);
  return !known || entry >> 63 != 0;
}

}  // namespace copyplan
