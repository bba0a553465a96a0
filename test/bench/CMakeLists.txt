# The baselines are the CUDA runtime's calls, as applications make them.
if(COPYPLAN_HAS_CUDA)
  find_library(COPYPLAN_CUDART cudart_static HINTS ${COPYPLAN_CUDA_INCLUDE}/../lib64 ${COPYPLAN_CUDA_INCLUDE}/../lib)
  find_package(OpenCL)
endif()
if(COPYPLAN_CUDART AND OpenCL_FOUND)
  add_executable(bench_transfer allocation_contests.cpp burst_contests.cpp contest.cpp cuda_contests.cpp loaded_contests.cpp loaded_host.cpp main.cpp opencl_contests.cpp)
  target_include_directories(bench_transfer SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
  target_link_libraries(bench_transfer PRIVATE copyplan::client copyplan_planner ${COPYPLAN_CUDART} OpenCL::OpenCL
                                               Threads::Threads ${CMAKE_DL_LIBS} rt)
endif()
if(COPYPLAN_CUDART)
  foreach(program static_cudart streaming)
    add_executable(bench_run_${program} bench_run_programs/${program}.cpp)
    target_include_directories(bench_run_${program} SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
    target_link_libraries(bench_run_${program} PRIVATE ${COPYPLAN_CUDART} Threads::Threads ${CMAKE_DL_LIBS} rt)
  endforeach()
endif()

find_package(OpenCL REQUIRED)
add_executable(bench_opencl_images opencl_images.cpp)
target_link_libraries(bench_opencl_images PRIVATE OpenCL::OpenCL Threads::Threads)

add_executable(bench_planner bench_planner.cpp)
target_link_libraries(bench_planner PRIVATE copyplan_made_up copyplan_formats)

add_executable(bench_socket bench_daemon.cpp bench_socket.cpp)
target_link_libraries(bench_socket PRIVATE copyplan_ipc copyplan_made_up Threads::Threads)
add_dependencies(bench_socket copypland made_up_worker)

# It replaces malloc, which sanitizers do not allow.
if(COPYPLAN_SANITIZE)
  return()
endif()
add_executable(bench_question bench_question.cpp)
target_link_libraries(bench_question PRIVATE copyplan::client)
add_dependencies(bench_question made_up_export)
add_test(NAME client_question COMMAND sh -c
  "'$<TARGET_FILE:made_up_export>' discrete >discrete.json && '$<TARGET_FILE:bench_question>' discrete.json")
set_tests_properties(client_question PROPERTIES TIMEOUT 300)
