find_package(doctest REQUIRED)

add_library(copyplan_test_main STATIC main.cpp)
copyplan_expose_folder(copyplan_test_main)
target_link_libraries(copyplan_test_main PUBLIC doctest::doctest)
target_compile_definitions(copyplan_test_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                           PRIVATE DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN)

# What scripts/test runs without --all: the tests with the label "quick", after building the target quick_tests. They
# may need only the groups run and test of scripts/packages.txt, since CI does not run them again with the others.
set(quick_tests
  base planner store trace transfer transfer_cuda transfer_simulated client client_cuda client_simulated
  client_wheel client_python_quick cli_quick daemon_pocl
  intercept_guest intercept_opencl intercept_simulated
  intercept_trace_opencl intercept_trace_simulated findings_opencl findings_simulated)
add_custom_target(quick_tests)
add_dependencies(quick_tests copyplan_wheel_contents copypland)

# It only ends a hang. Under ThreadSanitizer, the longest test takes four minutes on two cores.
set(hang_seconds 900)

# Its arguments are those of add_test, after NAME.
function(copyplan_test name)
  add_test(NAME ${name} ${ARGN})
  if(name IN_LIST quick_tests)
    set_tests_properties(${name} PROPERTIES LABELS quick)
    if(TARGET test_${name})
      add_dependencies(quick_tests test_${name})
    endif()
  endif()
endfunction()

# The doctest program test_NAME. It runs in this folder, so fixtures have paths such as "profiles/nvidia.json".
function(copyplan_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(test_${name} ${ARG_SOURCES})
  target_link_libraries(test_${name} PRIVATE copyplan_test_main ${ARG_LINK})
  target_compile_options(test_${name} PRIVATE -O0)  # Halves their build time.
  copyplan_test(${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/test)
  set_tests_properties(${name} PROPERTIES TIMEOUT ${hang_seconds} SKIP_RETURN_CODE 77)
endfunction()

# scripts/install makes this environment, with scikit-build-core beside the distribution's modules.
set(COPYPLAN_WHEEL_PYTHON ${PROJECT_SOURCE_DIR}/build/venv/bin/python3 CACHE FILEPATH
    "A Python with pip, scikit-build-core, pytest, NumPy and PyOpenCL")

# The pytest files of the current folder, or those that are named. They load the library into Python or preload it
# into other programs, which sanitizers do not allow. WHEEL is for those that import the package.
function(copyplan_pytest name)
  cmake_parse_arguments(ARG "WHEEL;SIMULATED" "" "" ${ARGN})
  if(COPYPLAN_SANITIZE OR (ARG_SIMULATED AND NOT COPYPLAN_HAS_CUDA))
    return()
  endif()
  copyplan_test(${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest ${ARG_UNPARSED_ARGUMENTS})
  set(variables COPYPLAN_BUILD=${PROJECT_BINARY_DIR} COPYPLAN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} PYTHONDONTWRITEBYTECODE=1)
  if(ARG_WHEEL)
    list(APPEND variables PYTHONPATH=${PROJECT_BINARY_DIR}/wheel/site)
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED wheel)
  endif()
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT "${variables}")
  if(ARG_SIMULATED)
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "(needs|or) the simulated")
    copyplan_use_simulated_cuda(${name})
  endif()
endfunction()

set(COPYPLAN_SIMULATED_CUDA_FOLDER ${PROJECT_BINARY_DIR}/simulated_cuda)

# Makes the test load the simulated driver. Without that file it fails, and does not fall back on a real one.
function(copyplan_use_simulated_cuda test)
  set_tests_properties(${test} PROPERTIES REQUIRED_FILES ${COPYPLAN_SIMULATED_CUDA_FOLDER}/libcuda.so.1
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${COPYPLAN_SIMULATED_CUDA_FOLDER})
endfunction()

# The test NAME_simulated: a suite of test_NAME on the simulated driver. It fails if no case runs.
function(copyplan_simulated_test name suite)
  if(NOT COPYPLAN_HAS_CUDA)
    return()
  endif()
  add_dependencies(test_${name} simulated_cuda)
  copyplan_test(${name}_simulated COMMAND test_${name} --test-suite=${suite}
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/test)
  set_tests_properties(${name}_simulated PROPERTIES TIMEOUT ${hang_seconds} FAIL_REGULAR_EXPRESSION "test cases: +0 "
    ENVIRONMENT COPYPLAN_TEST_API=cuda)
  copyplan_use_simulated_cuda(${name}_simulated)
endfunction()

# The "device" suite of test_NAME on CUDA: on a GPU, skipped where there is none, and on the simulated driver.
function(copyplan_gpu_test name)
  copyplan_test(${name}_cuda COMMAND test_${name} --test-suite=device WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/test)
  set_tests_properties(${name}_cuda PROPERTIES TIMEOUT ${hang_seconds} SKIP_RETURN_CODE 77 ENVIRONMENT COPYPLAN_TEST_API=cuda)
  copyplan_simulated_test(${name} device)
endfunction()

if(COPYPLAN_HAS_CUDA)
  add_subdirectory(simulated_cuda)
endif()
# scripts/check-release runs these, which need nothing that a release's compilers lack.
if(CMAKE_CROSSCOMPILING)
  foreach(folder made_up planner store transfer release)
    add_subdirectory(${folder})
  endforeach()
  return()
endif()
foreach(folder made_up base planner planner/explain formats store ipc config transfer probes service/health
               service/daemon client client/python client/files client/moving trace trace/importers intercept cli
               packaging compatibility bench)
  add_subdirectory(${folder})
endforeach()
