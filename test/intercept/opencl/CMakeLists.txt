add_executable(opencl_program forms.cpp main.cpp refusals.cpp waiting.cpp)
target_link_libraries(opencl_program PRIVATE OpenCL::OpenCL Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(intercept_programs opencl_program)
