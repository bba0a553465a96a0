#pragma once

#include "cli/source.hpp"

namespace copyplan::cli {

// As text or as JSON.
void print_status(const Status& status, const Source& source, bool json);

}  // namespace copyplan::cli
