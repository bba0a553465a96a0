#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "base/error.hpp"
#include "base/units.hpp"
#include "planner/model/strategy.hpp"

namespace copyplan {

// A failure that has an errno.
class FileError : public Exception {
 public:
  FileError(int code, const std::string& doing);
  int code() const { return code_; }

 private:
  int code_;
};

// What a read that bypasses the page cache must be aligned to, in the file and in memory.
inline constexpr Bytes file_block_bytes = 4 * KiB;

// Somebody else's descriptor. Only the kernel touches a mapping of it, since our own touch would raise SIGBUS
// once the file has shrunk or the disk is full. Any number of threads may read and write at once.
class OpenFile {
 public:
  // Throws bad_input unless the file can be read up to `end` (h2d), or written at any place (d2h).
  OpenFile(int descriptor, Direction direction, Bytes end);
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  // Whether this byte can be read without waiting for a disk.
  bool is_cached(Bytes offset) const;
  // Makes ready for reads that bypass the page cache. False if the file system has none.
  bool open_direct();

  // File systems let one thread at a time write to a file, but any number fill a mapping of it.
  bool can_map() const;
  // Until unmap, long writes to this part go by a mapping. Its last byte is overwritten now.
  void map(Bytes first, Bytes last);
  void unmap();

  // The file may end after the first `needed` bytes.
  void read(Bytes offset, std::span<std::byte> to, Bytes needed, bool direct) const;
  void write(Bytes offset, std::span<const std::byte> from) const;

 private:
  bool write_mapped(Bytes offset, std::span<const std::byte> from) const;

  int descriptor_;
  int direct_ = -1;
  std::span<std::byte> mapping_;
  Bytes mapped_from_ = 0;
};

}  // namespace copyplan
