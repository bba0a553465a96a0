#pragma once

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <streambuf>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {

// A file or a pipe, gzipped or not, read once from start to end. Every failure is bad_input, with a message
// that leaves out the file's name.
class InputFile : public std::streambuf {
 public:
  explicit InputFile(const std::string& path)
      : file_{gzopen(path.c_str(), "rbe"), gzclose}, buffer_(room_to_unread + block_size) {
    if (!file_) throw Exception{Failure::bad_input, std::strerror(errno)};
    std::error_code not_regular;
    if (const Bytes size = std::filesystem::file_size(path, not_regular); !not_regular) size_hint_ = size;
  }

  bool is_gzipped() const { return gzdirect(file_.get()) == 0; }

  // The next bytes, which stay unread. At the start, that is 64 KiB or the whole file.
  std::string_view peek() {
    sgetc();
    return {gptr(), egptr()};
  }

  // The rest of the file. It stops just past `limit`, so that an endless file ends and the caller can tell.
  std::string read_all(std::uint64_t limit) {
    std::string text{gptr(), egptr()};
    text.reserve(std::min(size_hint_, limit + block_size));
    while (text.size() <= limit) {
      const std::size_t count = read_block(buffer_.data());
      if (count == 0) break;
      text.append(buffer_.data(), count);
    }
    return text;
  }

  // Makes these the next bytes. They must be no more than 32.
  void unread(std::string_view text) {
    count_lines();
    char* const start = gptr() - text.size();
    std::ranges::copy(text, start);
    setg(start, start, egptr());
    counted_to_ = start;
  }

  // Reading fails if it goes on for about this many bytes without another call.
  void allow(std::uint64_t bytes) { allowed_ = bytes; }

  bool ended() const { return ended_; }

  // "line 17", or "byte 1,200" within a first line that is too long to search.
  std::string place() const {
    count_lines();
    const std::uint64_t offset = fetched_ - (egptr() - gptr());
    // A line's end is part of it. The parser has read that, if a number came last.
    const std::uint64_t line = lines_ - (gptr() > eback() && gptr()[-1] == '\n' ? 1 : 0);
    return line == 1 && offset > 200 ? "byte " + format_count(offset) : "line " + format_count(line);
  }

 private:
  std::size_t read_block(char* into) {
    const int count = gzread(file_.get(), into, block_size);
    const int system_error = errno;
    int code = Z_OK;
    gzerror(file_.get(), &code);
    if (code == Z_MEM_ERROR) throw std::bad_alloc{};
    if (code == Z_ERRNO) throw Exception{Failure::bad_input, std::strerror(system_error)};
    if (code == Z_BUF_ERROR)
      throw Exception{Failure::bad_input, "it is cut short: its gzip data ends too soon"};
    if (code != Z_OK) throw Exception{Failure::bad_input, "its gzip data is damaged"};
    return static_cast<std::size_t>(count);
  }

  void count_lines() const {
    lines_ += std::count(counted_to_, static_cast<const char*>(gptr()), '\n');
    counted_to_ = gptr();
  }

  int_type underflow() override {
    count_lines();
    if (allowed_ < block_size)
      throw Exception{Failure::bad_input, fmt::format("a value at {} is too long", place())};
    allowed_ -= block_size;

    char* const start = buffer_.data() + room_to_unread;
    const std::size_t count = read_block(start);
    setg(start, start, start + count);
    counted_to_ = start;
    fetched_ += count;
    ended_ = count == 0;
    return ended_ ? traits_type::eof() : traits_type::to_int_type(*start);
  }

  static constexpr unsigned block_size = 64 * KiB;
  static constexpr std::size_t room_to_unread = 32;

  std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
  std::uint64_t size_hint_ = 0;
  std::vector<char> buffer_;
  std::uint64_t allowed_ = UINT64_MAX;
  std::uint64_t fetched_ = 0;
  mutable std::uint64_t lines_ = 1;
  mutable const char* counted_to_ = nullptr;
  bool ended_ = false;
};

}  // namespace copyplan
