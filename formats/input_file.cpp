#include "formats/input_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

constexpr unsigned block_size = 64 * KiB;
constexpr std::size_t room_to_unread = 32;

}  // namespace

void InputFile::Close::operator()(gzFile_s* file) const { gzclose(file); }

InputFile::InputFile(const std::string& path)
    : file_{gzopen(path.c_str(), "rbe")}, buffer_(room_to_unread + block_size) {
  if (!file_) throw Exception{Failure::bad_input, std::strerror(errno)};
  std::error_code not_regular;
  if (const Bytes size = std::filesystem::file_size(path, not_regular); !not_regular) size_hint_ = size;
}

bool InputFile::is_gzipped() const { return gzdirect(file_.get()) == 0; }

std::string_view InputFile::peek() {
  sgetc();
  return {gptr(), egptr()};
}

void InputFile::unread(std::string_view text) {
  count_lines();
  char* const start = gptr() - text.size();
  std::ranges::copy(text, start);
  setg(start, start, egptr());
  counted_to_ = start;
}

void InputFile::count_lines() const {
  lines_ += std::count(counted_to_, static_cast<const char*>(gptr()), '\n');
  counted_to_ = gptr();
}

std::string InputFile::place() const {
  count_lines();
  const std::uint64_t offset = fetched_ - (egptr() - gptr());
  // A line's end is part of it. The parser has read that, if a number came last.
  const std::uint64_t line = lines_ - (gptr() > eback() && gptr()[-1] == '\n' ? 1 : 0);
  return line == 1 && offset > 200 ? "byte " + format_count(offset) : "line " + format_count(line);
}

std::size_t InputFile::read_block(char* into) {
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

std::string InputFile::read_all(std::uint64_t limit) {
  std::string text{gptr(), egptr()};
  text.reserve(std::min(size_hint_, limit + block_size));
  while (text.size() <= limit) {
    const std::size_t count = read_block(buffer_.data());
    if (count == 0) break;
    text.append(buffer_.data(), count);
  }
  return text;
}

InputFile::int_type InputFile::underflow() {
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

}  // namespace copyplan
