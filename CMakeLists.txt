cmake_minimum_required(VERSION 3.22)
project(copyplan VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Measured advice on moving data between host and GPU")

option(COPYPLAN_TESTS "Build the tests and benchmarks" ON)
option(COPYPLAN_CUDA "Build the CUDA back end where nvcc is found" ON)
option(COPYPLAN_WERROR "Treat compiler warnings as errors" OFF)
set(COPYPLAN_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

include(GNUInstallDirs)
include(cmake/toolchain.cmake)
include(cmake/cuda.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

foreach(folder base planner formats store ipc config transfer probes service client trace intercept cli packaging)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(COPYPLAN_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
