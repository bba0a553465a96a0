#pragma once

#include <string>

namespace copyplan::cli {

// Adds this installation's library of that name to LD_PRELOAD, or says why not. The program runs either way.
void preload_into(const std::string& program, const char* library);

}  // namespace copyplan::cli
