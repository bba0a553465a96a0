add_executable(made_up_worker scripted_jobs.cpp)
target_link_libraries(made_up_worker PRIVATE copyplan_worker_main copyplan_made_up)

# In a folder of its own, so that only a program that is pointed there takes it for NVIDIA's.
add_library(simulated_nvml SHARED simulated_nvml.cpp)
set_target_properties(simulated_nvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated_nvml)
add_library(simulated_nvml_11_4 SHARED simulated_nvml.cpp)
target_compile_definitions(simulated_nvml_11_4 PRIVATE
  nvmlDeviceGetComputeRunningProcesses_v3=nvmlDeviceGetComputeRunningProcesses_v2)
set_target_properties(simulated_nvml_11_4 PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/simulated_nvml/11.4)

copyplan_unit_test(daemon SOURCES embedded_test.cpp occupancy_test.cpp LINK copyplan_service)
target_compile_definitions(test_daemon PRIVATE MADE_UP_WORKER="$<TARGET_FILE:made_up_worker>"
  REAL_WORKER="$<TARGET_FILE:copyplan-worker>" SIMULATED_NVML_FOLDER="$<TARGET_FILE_DIR:simulated_nvml>")
add_dependencies(test_daemon made_up_worker copyplan-worker simulated_nvml simulated_nvml_11_4)

copyplan_pytest(daemon_pocl test_daemon_pocl.py)
copyplan_pytest(daemon_system --ignore=test_daemon_pocl.py)
