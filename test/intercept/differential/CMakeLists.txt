add_library(random_programs OBJECT programs.cpp)
target_link_libraries(random_programs PUBLIC Threads::Threads)

add_executable(random_opencl opencl.cpp)
target_link_libraries(random_opencl PRIVATE random_programs OpenCL::OpenCL)
copyplan_pytest(intercept_differential test_differential.py)

if(COPYPLAN_HAS_CUDA)
  # Of copyplan it takes only the kernels, which the simulated driver knows too.
  add_executable(random_cuda cuda.cpp)
  target_link_libraries(random_cuda PRIVATE random_programs copyplan_transfer simulated_cuda)
  copyplan_use_simulated_cuda(intercept_differential)
endif()
