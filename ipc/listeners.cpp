#include "ipc/server.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/retry.hpp"
#include "base/text.hpp"
#include "ipc/connection.hpp"

namespace copyplan {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void throw_cannot_listen(std::string_view place, std::string_view why) {
  throw Exception{Failure::failed, fmt::format("cannot listen on {}: {}", printable(place), why)};
}

template <class Address>
FileDescriptor bound_socket(const Address& address, std::string_view place) {
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  FileDescriptor file{socket(generic->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  const int on = 1;
  if (!file || setsockopt(file.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(file.get(), generic, sizeof address) != 0 || listen(file.get(), SOMAXCONN) != 0) {
    throw_cannot_listen(place, std::strerror(errno));
  }
  return file;
}

// Keeps two daemons that start together from both finding the socket dead. Anyone can lock a folder, so this
// does not wait long.
FileDescriptor lock_folder(const std::filesystem::path& folder) {
  FileDescriptor file{open(folder.empty() ? "." : folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (file) succeeds_within(500ms, 10ms, [&] { return flock(file.get(), LOCK_EX | LOCK_NB) == 0; });
  return file;
}

// Returns false if the socket is live.
bool remove_if_dead(const std::string& path, const sockaddr_un& address) {
  struct stat facts {};
  if (lstat(path.c_str(), &facts) != 0) return true;
  if (!S_ISSOCK(facts.st_mode)) throw_cannot_listen(path, "it exists, and is not a socket");
  const FileDescriptor client{socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (connect(client.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN) {
    return false;
  }
  // A daemon that stops removes its socket itself.
  if (errno == ECONNREFUSED && unlink(path.c_str()) == 0) return true;
  if (errno != ENOENT) throw_cannot_listen(path, std::strerror(errno));
  return true;
}

FileDescriptor listen_unless_live(const std::string& path, const sockaddr_un& address) {
  const FileDescriptor lock = lock_folder(std::filesystem::path{path}.parent_path());
  return remove_if_dead(path, address) ? bound_socket(address, path) : FileDescriptor{};
}

}  // namespace

UnixListener::UnixListener(std::string path, std::chrono::milliseconds grace) : path_{std::move(path)} {
  const sockaddr_un address = unix_address(path_);
  const auto folder = std::filesystem::path{path_}.parent_path();
  std::error_code failure;
  if (!folder.empty()) std::filesystem::create_directories(folder, failure);
  if (failure) throw_cannot_listen(path_, failure.message());
  const auto listens = [&] { return static_cast<bool>(socket_ = listen_unless_live(path_, address)); };
  if (!succeeds_within(grace, 20ms, listens)) throw_cannot_listen(path_, "another daemon is listening there");
  struct stat facts {};
  if (chmod(path_.c_str(), 0666) != 0 || lstat(path_.c_str(), &facts) != 0) {
    throw_cannot_listen(path_, std::strerror(errno));
  }
  inode_ = facts.st_ino;
}

UnixListener::~UnixListener() {
  struct stat facts {};
  if (lstat(path_.c_str(), &facts) == 0 && facts.st_ino == inode_) unlink(path_.c_str());
}

FileDescriptor listen_on_tcp(const std::string& address, std::uint16_t port) {
  const std::string place = fmt::format("{} port {}", address, port);
  sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
  if (inet_pton(AF_INET, address.c_str(), &four.sin_addr) == 1) return bound_socket(four, place);
  sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  if (inet_pton(AF_INET6, address.c_str(), &six.sin6_addr) == 1) return bound_socket(six, place);
  throw_cannot_listen(place, "that is no IP address");
}

}  // namespace copyplan
