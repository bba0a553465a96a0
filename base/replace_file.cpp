#include "base/replace_file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <random>
#include <system_error>

#include <fmt/core.h>

#include "base/error.hpp"
#include "base/text.hpp"

namespace copyplan {
namespace {

[[noreturn]] void refuse_writing(const std::string& path, Failure failure, int error) {
  throw Exception{
      failure, fmt::format("cannot write {}: {}", in_quotes(path), std::generic_category().message(error))};
}

// These return an errno, or zero.

int write_all(int file, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(file, text.data(), text.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN) return errno;
    // An inherited descriptor may be non-blocking.
    if (pollfd room{file, POLLOUT, 0}; count < 0) poll(&room, 1, -1);
    if (count > 0) text.remove_prefix(count);
  }
  return 0;
}

int close_after(int file, int error) { return close(file) != 0 && error == 0 ? errno : error; }

int write_aside(const std::filesystem::path& target, std::string_view text, const struct stat* old) {
  const auto draft = target.parent_path() / fmt::format(".copyplan-{:08x}", std::random_device{}());
  const int file = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  if (old != nullptr) {
    [[maybe_unused]] const int refused = fchown(file, old->st_uid, old->st_gid);  // Only root always may.
    fchmod(file, old->st_mode & 0777);
  }
  int error = write_all(file, text);
  if (error == 0 && fsync(file) != 0) error = errno;
  error = close_after(file, error);
  if (error == 0 && std::rename(draft.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) unlink(draft.c_str());
  return error;
}

void write_in_place(const std::string& path, std::string_view text, bool regular) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) refuse_writing(path, Failure::bad_input, errno);
  // The room is taken first, so that a full disk is found before the old bytes are lost.
  const auto size = static_cast<off_t>(text.size());
  const bool full =
      regular && fallocate(file, FALLOC_FL_KEEP_SIZE, 0, size) != 0 && (errno == ENOSPC || errno == EDQUOT);
  int error = full ? errno : write_all(file, text);
  if (error == 0 && regular && ftruncate(file, size) != 0) error = errno;
  error = close_after(file, error);
  if (error != 0) refuse_writing(path, Failure::failed, error);
}

}  // namespace

std::optional<int> descriptor_named_by(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  if (!path.starts_with("/dev/fd/") && !path.starts_with("/proc/self/fd/")) return std::nullopt;
  path.remove_prefix(path.find("/fd/") + 4);
  int descriptor = 0;
  const auto [end, error] = std::from_chars(path.data(), path.data() + path.size(), descriptor);
  return error == std::errc{} && end == path.data() + path.size() ? std::optional{descriptor} : std::nullopt;
}

void replace_file(const std::string& path, std::string_view text) {
  if (const auto descriptor = descriptor_named_by(path)) {
    if (const int error = write_all(*descriptor, text)) refuse_writing(path, Failure::failed, error);
    return;
  }
  struct stat old {};
  const bool exists = stat(path.c_str(), &old) == 0;
  const bool regular = !exists || S_ISREG(old.st_mode);
  std::error_code unresolved;
  const auto target = std::filesystem::weakly_canonical(path, unresolved);
  std::error_code absent;
  if (!regular || unresolved || !target.has_filename() || std::filesystem::is_symlink(target, absent) ||
      (exists && access(path.c_str(), W_OK) != 0)) {
    return write_in_place(path, text, regular);
  }
  const int error = write_aside(target, text, exists ? &old : nullptr);
  if (error == ENOSPC || error == EDQUOT || error == EFBIG || error == EIO)
    refuse_writing(path, Failure::failed, error);
  if (error != 0) write_in_place(path, text, true);
}

}  // namespace copyplan
