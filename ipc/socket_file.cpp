#include "ipc/socket_file.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {

SocketFile::~SocketFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

sockaddr_un unix_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  constexpr std::size_t longest = sizeof address.sun_path - 1;
  if (path.empty() || path.size() > longest) {
    throw Exception{Failure::bad_input, fmt::format("a socket's path must have 1 to {} bytes, and {} has {}",
                                                    longest, in_quotes(path), path.size())};
  }
  path.copy(address.sun_path, longest);
  return address;
}

}  // namespace copyplan
