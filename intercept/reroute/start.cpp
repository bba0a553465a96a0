#include <atomic>

#include "intercept/settings.hpp"

namespace copyplan::intercept {
namespace {

constinit std::atomic<const Settings*> given_settings{};

}  // namespace

const Settings& settings() { return *given_settings; }

}  // namespace copyplan::intercept

void copyplan_reroute_start(const copyplan::intercept::Settings* settings) {
  copyplan::intercept::given_settings = settings;
}

// The linker sends this library's own calls here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the names are the linker's.

// So the back ends' tables hold the drivers' real functions, and our copies never come back to the hooks.
extern "C" void* __wrap_dlsym(void* handle, const char* name) {
  return copyplan::intercept::settings().real_dlsym(handle, name);
}

// Nothing static is ever destroyed. We are loaded late, so it would go before the program's last copies.
extern "C" int __wrap___cxa_atexit(void (* /*destroy*/)(void*), void* /*object*/, void* /*library*/) {
  return 0;
}

// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
