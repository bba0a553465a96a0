// Distributions ship fmt as a shared library only, and the program may have another version of it. This makes
// private copies of the few functions that the rest of copyplan expects from that library.
#undef FMT_SHARED
#define FMT_HEADER_ONLY 1
#include <fmt/format.h>

#include <tuple>

namespace copyplan::intercept {

[[gnu::used]] constinit auto fmt_functions =
    std::tuple{static_cast<std::string (*)(fmt::string_view, fmt::format_args)>(fmt::vformat),
               &fmt::detail::assert_fail};

}  // namespace copyplan::intercept
