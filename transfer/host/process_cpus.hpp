#pragma once

#include <vector>

namespace copyplan {

using CpuList = std::vector<int>;

// Those that this process may run on, ascending. Linux has a mask only for each thread, and programs pin
// theirs, so this is the union. `taskset` and cpusets narrow them all.
CpuList process_cpus();

}  // namespace copyplan
