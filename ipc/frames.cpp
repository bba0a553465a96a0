#include "ipc/frames.hpp"

#include <algorithm>

namespace copyplan {

void FrameReader::feed(std::string_view bytes) {
  if (overflowed_) return;
  buffer_.erase(0, start_);
  searched_ -= start_;
  start_ = 0;
  buffer_.append(bytes);
}

std::optional<std::string_view> FrameReader::next() {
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

void FrameReader::shrink() {
  constexpr std::size_t worth_keeping = 4096;
  if (buffer_.capacity() <= worth_keeping || buffered() > worth_keeping) return;
  feed({});
  buffer_.shrink_to_fit();
}

}  // namespace copyplan
