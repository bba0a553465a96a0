#include "cli/launch/launch.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "base/error.hpp"

namespace copyplan::cli {

SharedFile::SharedFile(const char* name, std::size_t size) : size_{size} {
  if (!create_in(secure_getenv("TMPDIR"), name) && !create_in("/dev/shm", name) && !create_in("/tmp", name))
    throw Exception{Failure::failed, "no file can be made in TMPDIR, /dev/shm or /tmp"};
  start_remover();
}

SharedFile::~SharedFile() {
  munmap(mapping_, size_);
  unlink(path_.c_str());
  if (remover_ > 0 && kill(remover_, SIGKILL) == 0) waitpid(remover_, nullptr, 0);
  if (lifeline_ >= 0) close(lifeline_);
}

bool SharedFile::create_in(const char* folder, const std::string& name) {
  if (folder == nullptr || *folder == '\0') return false;
  path_ = std::filesystem::absolute(folder) / (name + "-XXXXXX");
  const int file = mkostemp(path_.data(), O_CLOEXEC);
  if (file < 0) return false;
  // If the file were sparse, a full disk would kill the program with SIGBUS when it first counts a copy.
  const bool allocated = posix_fallocate(file, 0, static_cast<off_t>(size_)) == 0;
  mapping_ = allocated ? mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) : MAP_FAILED;
  close(file);
  if (mapping_ == MAP_FAILED) unlink(path_.c_str());
  return mapping_ != MAP_FAILED;
}

void SharedFile::start_remover() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  // Out of the way of stdin and stdout, which may be closed now and are replaced later.
  lifeline_ = fcntl(ends[1], F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(ends[1]);
  if (lifeline_ >= 0) remover_ = fork();
  if (remover_ == 0) {
    setsid();  // The remover must survive a signal to the job's process group.
    dup2(ends[0], STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    if (char byte = 0; read(STDIN_FILENO, &byte, 1) == 0) unlink(path_.c_str());
    _exit(0);
  }
  close(ends[0]);
}

std::shared_ptr<void> enclosing_file(const char* variable, std::size_t size) {
  const char* const path = secure_getenv(variable);
  std::error_code absent;
  if (path == nullptr || std::filesystem::file_size(path, absent) != size) return nullptr;
  const int file = open(path, O_RDWR | O_CLOEXEC);
  void* const mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapping == MAP_FAILED) return nullptr;
  return {mapping, [size](void* mapped) { munmap(mapped, size); }};
}

}  // namespace copyplan::cli
