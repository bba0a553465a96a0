# The baselines are the CUDA runtime's calls, as applications make them.
if(COPYPLAN_HAS_CUDA)
  find_library(COPYPLAN_CUDART cudart_static HINTS ${COPYPLAN_CUDA_INCLUDE}/../lib64 ${COPYPLAN_CUDA_INCLUDE}/../lib)
  find_package(OpenCL)
endif()
if(COPYPLAN_CUDART AND OpenCL_FOUND)
  add_executable(bench_transfer contest.cpp cuda_contests.cpp loaded_contests.cpp loaded_host.cpp main.cpp opencl_contests.cpp)
  target_include_directories(bench_transfer SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
  target_link_libraries(bench_transfer PRIVATE copyplan::client copyplan_planner ${COPYPLAN_CUDART} OpenCL::OpenCL
                                               Threads::Threads ${CMAKE_DL_LIBS} rt)
endif()
