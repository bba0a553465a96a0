#include "intercept/reroute/host_memory.hpp"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "transfer/host/pages.hpp"

namespace copyplan::intercept {

bool is_usable(std::span<std::byte> memory, bool written) {
  // With MS_ASYNC it writes nothing, and only looks for holes.
  const Bytes into_page = reinterpret_cast<std::uintptr_t>(memory.data()) % page_bytes();
  if (msync(memory.data() - into_page, memory.size() + into_page, MS_ASYNC) != 0 && errno == ENOMEM)
    return false;

  // The kernel copies the two bytes, onto themselves for a target, and reports a fault as an error.
  const std::array<iovec, 2> ends{{{&memory.front(), 1}, {&memory.back(), 1}}};
  std::array<std::byte, 2> scratch{};
  const iovec elsewhere{scratch.data(), scratch.size()};
  const ssize_t copied = written ? process_vm_writev(getpid(), ends.data(), 2, ends.data(), 2, 0)
                                 : process_vm_readv(getpid(), &elsewhere, 1, ends.data(), 2, 0);
  // A sandbox may forbid the call, which says nothing of the memory.
  return copied == 2 || (copied < 0 && errno != EFAULT);
}

}  // namespace copyplan::intercept
