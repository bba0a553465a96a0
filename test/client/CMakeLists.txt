find_package(OpenCL REQUIRED)

# Apart, so that the tests themselves can reach nothing but the public interface.
add_library(client_profile_file STATIC profile_file.cpp)
target_link_libraries(client_profile_file PRIVATE copyplan_formats copyplan_made_up)

add_library(client_rigs STATIC rig_cuda.cpp rig_opencl.cpp)
target_link_libraries(client_rigs PUBLIC copyplan::client client_profile_file OpenCL::OpenCL Threads::Threads ${CMAKE_DL_LIBS})

copyplan_unit_test(client
  SOURCES arrays_test.cpp asking_test.cpp atomic_test.cpp blocks_test.cpp copying_test.cpp cuda_host_test.cpp hardship_test.cpp
          stress_test.cpp
  LINK client_rigs)

# On its own too, so that CTest shows it as skipped where there is no GPU.
copyplan_test(client_cuda COMMAND test_client --test-suite=cuda)
set_tests_properties(client_cuda PROPERTIES TIMEOUT 300 SKIP_REGULAR_EXPRESSION "test cases: +0 ")
copyplan_simulated_test(client cuda)

# A program of its own, since it replaces operator new.
copyplan_unit_test(client_memory SOURCES out_of_memory_test.cpp LINK client_rigs)
copyplan_simulated_test(client_memory cuda)

# The tests of the wheel load the library into Python, which sanitizers do not allow.
if(COPYPLAN_SANITIZE)
  return()
endif()

copyplan_test(client_wheel COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/pack_wheel ${PROJECT_BINARY_DIR})
set_tests_properties(client_wheel PROPERTIES FIXTURES_SETUP wheel TIMEOUT 900
  ENVIRONMENT PYTHON=${COPYPLAN_WHEEL_PYTHON})
