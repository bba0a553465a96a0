#pragma once

#include <cstddef>
#include <span>

namespace copyplan::intercept {

// Whether all of it is mapped, and both of its ends may be read or, if `written`, written. A helper must not
// be the one to fault: the driver may have an error for it, or the program a handler. It changes no byte.
bool is_usable(std::span<std::byte> memory, bool written);

}  // namespace copyplan::intercept
