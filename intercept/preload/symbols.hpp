#pragma once

#include <cerrno>

// Look-ups that pass our own dlsym by. A `library` is how a file's name begins, since wheels rename theirs.
namespace copyplan::intercept {

using Dlsym = void*(void*, const char*);

Dlsym* libc_dlsym();
// The one that the program would have called without us: another preloaded library's, or libc's.
Dlsym* next_dlsym();

// These two load nothing, leave no error for dlerror, and keep the library that they found from being
// unloaded.
void* find_after_us(const char* name);
void* find_in_library(const char* library, const char* name);

bool lies_in(const char* library, const void* address);
bool is_ours(const void* address);
// Whether it lies in the program itself, or in a library that was preloaded before this one.
bool comes_before_us(const void* address);
const char* our_path();

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;
  ~KeptErrno() { errno = kept_; }

 private:
  int kept_ = errno;
};

}  // namespace copyplan::intercept
