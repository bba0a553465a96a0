#pragma once

#include <atomic>
#include <cerrno>

// Look-ups that pass our own dlsym by. A `library` is how a file's name begins, since wheels rename theirs.
namespace copyplan::intercept {

using Dlsym = void*(void*, const char*);

Dlsym* libc_dlsym();
// The one that the program would have called without us: another preloaded library's, or libc's.
Dlsym* next_dlsym();

// Null if no such library is loaded.
const char* loaded_path(const char* library);

// These two load nothing, and leave no error for dlerror. The first keeps the library from being unloaded.
void* find_in_library(const char* library, const char* name);
// What the loader would bind `name` to in the object at `caller`: a global definition, or else one in that
// object and its dependencies.
void* find_in_scope_of(const void* caller, const char* name, Dlsym* look_up);

// Of the object that holds the address. It is empty if there is none.
const char* path_at(const void* address);
bool lies_in(const char* library, const void* address);
bool is_variable(const void* address);
bool is_loaded_after(const void* later, const void* earlier);

class KeptErrno {
 public:
  KeptErrno() = default;
  KeptErrno(const KeptErrno&) = delete;
  KeptErrno& operator=(const KeptErrno&) = delete;
  ~KeptErrno() { errno = kept_; }

 private:
  int kept_ = errno;
};

// A driver's own function, found at first use in the driver that the program has loaded.
template <class Function, auto missing>
struct LazyFunction {
  const char* library;
  const char* name;
  std::atomic<void*> address{};

  template <class... Arguments>
  auto operator()(Arguments... arguments) {
    void* found = address.load(std::memory_order_relaxed);
    if (!found) address = found = find_in_library(library, name);
    return found ? reinterpret_cast<Function*>(found)(arguments...) : missing;
  }
};

}  // namespace copyplan::intercept
