// Preloaded, it prints at the end how many blocks the rerouter has had from the program's malloc.
#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are glibc's.
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

static atomic_int blocks;

static void count(void* caller) {
  struct dl_find_object found;
  if (_dl_find_object(caller, &found) == 0 && strstr(found.dlfo_link_map->l_name, "copyplan-reroute"))
    ++blocks;
}

void* malloc(size_t size) {
  count(__builtin_return_address(0));
  return __libc_malloc(size);
}

void* aligned_alloc(size_t alignment, size_t size) {
  count(__builtin_return_address(0));
  return __libc_memalign(alignment, size);
}

__attribute__((destructor)) static void report(void) { printf("blocks: %d\n", blocks); }
