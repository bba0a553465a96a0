#include "ipc/frames.hpp"

#include <vector>

#include "ipc/varlink.hpp"
#include "properties.hpp"

namespace copyplan {
namespace {

struct Framing {
  std::vector<std::string> frames;
  bool overflowed = false;
  bool operator==(const Framing&) const = default;
};

Framing read_in_steps(std::string_view stream, std::string_view delimiter, std::size_t step) {
  FrameReader reader{delimiter, 96};  // Small, so that short inputs overflow it.
  Framing framing;
  for (std::size_t at = 0; at < stream.size(); at += step) {
    reader.feed(stream.substr(at, step));
    while (const auto frame = reader.next()) framing.frames.emplace_back(*frame);
    reader.shrink();
  }
  framing.overflowed = reader.overflowed();
  return framing;
}

}  // namespace
}  // namespace copyplan

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace copyplan;
  const std::string_view stream = text_of(data, size);
  for (const std::string_view delimiter : {varlink_delimiter, std::string_view{"\r\n\r\n"}}) {
    require(read_in_steps(stream, delimiter, 1 + size % 7) == read_in_steps(stream, delimiter, size),
            "frames do not depend on how the stream was cut");
  }
  for (const std::string& frame : read_in_steps(stream, varlink_delimiter, size).frames) {
    if (const auto call = accepted([&] { return parse_call(frame); })) {
      require(call->parameters.is_object(), "a call's parameters are an object");
    }
    try {
      parse_reply(frame);
    } catch (const Exception& error) {
      const std::string reply = error_text(error);
      require(reply.find('\0') == reply.size() - 1, "an error is one frame");
    }
  }
  return 0;
}
