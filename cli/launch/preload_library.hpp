#pragma once

#include <filesystem>

namespace copyplan::cli {

// A path of this installation's libcopyplan-run.so that LD_PRELOAD can hold. Throws failed if there is none.
std::filesystem::path preload_library();

}  // namespace copyplan::cli
