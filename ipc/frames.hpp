#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace copyplan {

inline constexpr std::string_view varlink_delimiter{"\0", 1};

// Cuts a stream into messages, in time proportional to its length however it arrives.
class FrameReader {
 public:
  FrameReader(std::string_view delimiter, std::size_t max_frame) : delimiter_{delimiter}, max_{max_frame} {}

  void feed(std::string_view bytes) {
    if (overflowed_) return;
    buffer_.erase(0, start_);
    searched_ -= start_;
    start_ = 0;
    buffer_.append(bytes);
  }

  // Without its delimiter, and valid until the next feed or shrink. Nothing if the message is unfinished or
  // too long.
  std::optional<std::string_view> next() {
    if (overflowed_) return std::nullopt;
    const std::size_t end = buffer_.find(delimiter_, searched_);
    if (end == std::string::npos) {
      searched_ = buffer_.size() - std::min(buffered(), delimiter_.size() - 1);
      overflowed_ = searched_ - start_ > max_;
      return std::nullopt;
    }
    const std::string_view frame{buffer_.data() + start_, end - start_};
    overflowed_ = frame.size() > max_;
    if (overflowed_) return std::nullopt;
    start_ = searched_ = end + delimiter_.size();
    return frame;
  }

  bool overflowed() const { return overflowed_; }
  std::size_t buffered() const { return buffer_.size() - start_; }

  // Gives back the memory of a large message that has been read.
  void shrink() {
    constexpr std::size_t worth_keeping = 4096;
    if (buffer_.capacity() <= worth_keeping || buffered() > worth_keeping) return;
    feed({});
    buffer_.shrink_to_fit();
  }

 private:
  std::string_view delimiter_;
  std::size_t max_;
  std::string buffer_;
  std::size_t start_ = 0;
  std::size_t searched_ = 0;  // No delimiter starts between start_ and this.
  bool overflowed_ = false;
};

inline constexpr std::size_t max_call_bytes = 64 * KiB;
inline constexpr std::size_t max_message_bytes = 32 * MiB;  // Replies, and an admin's calls.

// A call made with `more` gets a reply at least this often, so that its caller can tell slow from dead.
inline constexpr Seconds heartbeat_interval{2};

}  // namespace copyplan
