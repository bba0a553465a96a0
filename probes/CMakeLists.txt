# Starts workers, and has no GPU code of its own.
copyplan_library(probes
  SOURCES prober.cpp
  PUBLIC copyplan_planner
  PRIVATE copyplan_formats Threads::Threads)
target_compile_definitions(copyplan_probes PRIVATE COPYPLAN_LIBEXECDIR="${CMAKE_INSTALL_LIBEXECDIR}")

# A worker is this and an implementation of jobs.hpp.
add_library(copyplan_worker_main OBJECT worker/main.cpp)
target_link_libraries(copyplan_worker_main PUBLIC copyplan_probes copyplan_formats Threads::Threads)

add_library(copyplan_measure STATIC
  discovery/discovery.cpp discovery/kernel_occupancy.cpp discovery/nvml.cpp
  timing/harness.cpp timing/pools.cpp
  sweep/all_at_once.cpp sweep/probe.cpp sweep/probe_plan.cpp sweep/readings.cpp
  sweep/sweep.cpp sweep/tuning.cpp verify/verify.cpp)
copyplan_expose_folder(copyplan_measure)
target_link_libraries(copyplan_measure PUBLIC copyplan_transfer)

add_executable(copyplan-worker)
target_link_libraries(copyplan-worker PRIVATE copyplan_worker_main copyplan_measure)
target_link_options(copyplan-worker PRIVATE LINKER:--export-dynamic-symbol=copyplan_front_end)
