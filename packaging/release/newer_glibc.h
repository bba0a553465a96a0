/* What the source uses of newer versions of glibc and Linux than a release is built against. A release's
   compiler includes this before every C++ file. The running kernel decides what works, as it does for any
   other build. */
#pragma once

#include <spawn.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>

#ifdef __x86_64__
#define SYS_preadv2 327
#define SYS_rseq 334
#endif

/* These values are the same on x86-64 and Arm. */
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#define MADV_FREE 8
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#define MAP_FIXED_NOREPLACE 0x100000
#define MFD_CLOEXEC 1U
#define RWF_NOWAIT 8
#define SO_PEERGROUPS 59
#define XFS_SUPER_MAGIC 0x58465342

#ifdef __cplusplus
extern "C" {
#endif

void closefrom(int lowest);
pid_t gettid(void);
int memfd_create(const char* name, unsigned flags);
int posix_spawn_file_actions_addclosefrom_np(posix_spawn_file_actions_t* actions, int lowest);
ssize_t preadv2(int descriptor, const struct iovec* parts, int count, off_t offset, int flags);
const char* sigabbrev_np(int number);

#ifdef __cplusplus
}
#endif
