#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "device.hpp"

namespace differential {

enum class Memory { used, untouched, with_a_hole, small_pages, shared, file, pinned };

// New memory of a kind that is not pinned.
class HostMemory {
 public:
  HostMemory(Memory kind, std::size_t size) : size_{size + 8 * kib} {
    const int file = kind == Memory::file ? fileno(file_.get()) : -1;
    if (file >= 0) must(ftruncate(file, static_cast<off_t>(size_)));
    const int sharing = kind == Memory::shared || file >= 0 ? MAP_SHARED : MAP_PRIVATE;
    data_ = static_cast<Byte*>(
        mmap(nullptr, size_, PROT_READ | PROT_WRITE, sharing | (file < 0 ? MAP_ANONYMOUS : 0), file, 0));
    if (kind == Memory::small_pages) must(madvise(data_, size_, MADV_NOHUGEPAGE));
    if (kind == Memory::used || kind == Memory::with_a_hole) std::memset(data_, 0x55, size_);
    if (kind == Memory::with_a_hole && size > mib)
      must(madvise(data_ + size / 2 / (64 * kib) * 64 * kib - 64 * kib, 192 * kib, MADV_DONTNEED));
  }
  HostMemory(const HostMemory&) = delete;
  HostMemory& operator=(const HostMemory&) = delete;
  ~HostMemory() { munmap(data_, size_); }

  Byte* data() const { return data_; }

  bool has_huge_pages() const {
    std::ifstream mappings{"/proc/self/smaps"};
    bool is_ours = false;
    for (std::string line; std::getline(mappings, line);) {
      void* start = nullptr;
      void* end = nullptr;
      if (std::sscanf(line.c_str(), "%p-%p ", &start, &end) == 2) is_ours = start <= data_ && data_ < end;
      if (is_ours && line.starts_with("AnonHugePages:")) return std::stoul(line.substr(14)) > 0;
    }
    return false;
  }

 private:
  std::size_t size_;
  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
  Byte* data_;
};

// A line of /proc/self/status, in bytes.
inline std::size_t memory_in_use(const std::string& name) {
  std::ifstream status{"/proc/self/status"};
  std::string line;
  while (std::getline(status, line) && !line.starts_with(name)) continue;
  return std::stoul(line.substr(name.size() + 1)) * kib;
}

}  // namespace differential
