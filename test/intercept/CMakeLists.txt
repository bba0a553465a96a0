# A sanitizer's runtime must be the first library of a process.
if(COPYPLAN_SANITIZE)
  return()
endif()

add_compile_options(-O0)
foreach(library neighbour heap_watch)
  add_library(${library} MODULE ${library}.c)
  target_compile_definitions(${library} PRIVATE _GNU_SOURCE)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()

copyplan_pytest(intercept_guest test_guest.py test_binding.py test_enqueuing_calls.py)

if(COPYPLAN_HAS_CUDA)
  add_library(cuda_parts OBJECT cuda_bursts.cpp cuda_contexts.cpp cuda_forms.cpp cuda_left.cpp cuda_program.cpp)
  target_include_directories(cuda_parts SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
  target_link_libraries(cuda_parts PUBLIC copyplan_intercept Threads::Threads ${CMAKE_DL_LIBS})

  # With no path to the simulated driver, they run on a real one too.
  set(CMAKE_SKIP_BUILD_RPATH ON)
  add_library(cuda_module MODULE linked_cuda.c)
  add_executable(cuda_program_linked linked_cuda.c)
  add_executable(cuda_program)
  target_link_libraries(cuda_module PRIVATE simulated_cuda)
  target_link_libraries(cuda_program_linked PRIVATE cuda_parts simulated_cuda)
  target_link_libraries(cuda_program PRIVATE cuda_parts)

  find_library(COPYPLAN_CUDART cudart_static HINTS ${COPYPLAN_CUDA_INCLUDE}/../lib64 ${COPYPLAN_CUDA_INCLUDE}/../lib)
  foreach(program cudart_program cudart_program_per_thread)
    add_executable(${program} cudart_program.cpp)
    target_include_directories(${program} SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
    target_link_libraries(${program} PRIVATE copyplan_intercept ${COPYPLAN_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
  endforeach()
  target_compile_definitions(cudart_program_per_thread PRIVATE CUDA_API_PER_THREAD_DEFAULT_STREAM)

  copyplan_pytest(intercept_simulated SIMULATED test_cuda.py test_deadlocks.py)
  copyplan_pytest(intercept_filter SIMULATED test_filter.py)
  copyplan_pytest(intercept_trace_simulated SIMULATED trace/test_trace_cuda.py)
  copyplan_pytest(intercept_frameworks test_pytorch.py trace/test_trace_frameworks.py)
endif()

add_custom_target(intercept_programs)
add_dependencies(quick_tests intercept_programs)
add_dependencies(intercept_programs copyplan copyplan_run copyplan_record copyplan_reroute neighbour heap_watch)
if(COPYPLAN_HAS_CUDA)
  add_dependencies(intercept_programs cuda_module cuda_program cuda_program_linked cudart_program
                   cudart_program_per_thread)
endif()

find_package(OpenCL REQUIRED)
add_subdirectory(differential)
add_subdirectory(opencl)
copyplan_pytest(intercept_opencl test_opencl.py)
copyplan_pytest(intercept_opencl_applications test_opencl_applications.py)
copyplan_pytest(intercept_trace_opencl trace/test_trace_opencl.py)
