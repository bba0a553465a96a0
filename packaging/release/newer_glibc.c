#include "newer_glibc.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

// Every glibc exports this, though none declares it.
extern const char* const sys_sigabbrev[NSIG];

// A new descriptor gets the lowest free number, so the margin covers those that other threads open meanwhile.
static int end_of_descriptors(void) {
  enum { margin = 64, usual_limit = 1024 };
  DIR* const folder = opendir("/proc/self/fd");
  if (!folder) return usual_limit;
  long highest = 0;
  for (const struct dirent* entry = readdir(folder); entry; entry = readdir(folder)) {
    const long number = strtol(entry->d_name, NULL, 10);
    if (number > highest) highest = number;
  }
  closedir(folder);
  return (int)highest + margin;
}

void closefrom(int lowest) {
  for (const int end = end_of_descriptors(); lowest < end; ++lowest) close(lowest);
}

int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions, int lowest) {
  for (const int end = end_of_descriptors(); lowest < end; ++lowest)
    posix_spawn_file_actions_addclose(actions, lowest);
  return 0;
}

pid_t gettid(void) { return (pid_t)syscall(SYS_gettid); }

int memfd_create(const char* name, unsigned flags) { return (int)syscall(SYS_memfd_create, name, flags); }

ssize_t preadv2(int descriptor, const struct iovec* parts, int count, off_t offset, int flags) {
  return syscall(SYS_preadv2, descriptor, parts, count, offset, 0L, flags);
}

const char* sigabbrev_np(int number) { return number > 0 && number < NSIG ? sys_sigabbrev[number] : NULL; }
