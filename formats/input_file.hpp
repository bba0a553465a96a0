#pragma once

#include <cstdint>
#include <memory>
#include <streambuf>
#include <string>
#include <string_view>
#include <vector>

struct gzFile_s;

namespace copyplan {

// A file or a pipe, gzipped or not, read once from start to end. Every failure is bad_input, with a message
// that leaves out the file's name.
class InputFile : public std::streambuf {
 public:
  explicit InputFile(const std::string& path);

  bool is_gzipped() const;

  // The next bytes, which stay unread. At the start, that is 64 KiB or the whole file.
  std::string_view peek();

  // The rest of the file. It stops just past `limit`, so that an endless file ends and the caller can tell.
  std::string read_all(std::uint64_t limit);

  // Makes these the next bytes. They must be no more than 32.
  void unread(std::string_view text);

  // Reading fails if it goes on for about this many bytes without another call.
  void allow(std::uint64_t bytes) { allowed_ = bytes; }

  bool ended() const { return ended_; }

  // "line 17", or "byte 1,200" within a first line that is too long to search.
  std::string place() const;

 private:
  std::size_t read_block(char* into);
  void count_lines() const;
  int_type underflow() override;

  struct Close {
    void operator()(gzFile_s* file) const;
  };
  std::unique_ptr<gzFile_s, Close> file_;
  std::uint64_t size_hint_ = 0;
  std::vector<char> buffer_;
  std::uint64_t allowed_ = UINT64_MAX;
  std::uint64_t fetched_ = 0;
  mutable std::uint64_t lines_ = 1;
  mutable const char* counted_to_ = nullptr;
  bool ended_ = false;
};

}  // namespace copyplan
