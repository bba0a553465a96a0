# A project of its own, built against an installed copyplan.
cmake_minimum_required(VERSION 3.22)
project(copyplan_examples LANGUAGES C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(copyplan 0.1 REQUIRED)
find_package(OpenCL)
find_package(CUDAToolkit QUIET)

add_executable(ask ask.c)
target_link_libraries(ask PRIVATE copyplan::client)

if(OpenCL_FOUND)
  add_executable(roundtrip_opencl roundtrip_opencl.cpp)
  target_link_libraries(roundtrip_opencl PRIVATE copyplan::client OpenCL::OpenCL)
endif()

if(CUDAToolkit_FOUND)
  add_executable(roundtrip_cuda roundtrip_cuda.cpp)
  target_link_libraries(roundtrip_cuda PRIVATE copyplan::client CUDA::cudart_static)
endif()
