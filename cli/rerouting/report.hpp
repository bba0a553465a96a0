#pragma once

#include <string>

#include "base/units.hpp"
#include "intercept/counters.hpp"

// What `run --report` prints, as whole lines.
namespace copyplan::cli {

std::string run_report_text(const intercept::Counters& counters, Seconds wall);
std::string run_report_json(const intercept::Counters& counters, Seconds wall);

}  // namespace copyplan::cli
