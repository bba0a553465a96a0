find_path(COPYPLAN_OPENCL_INCLUDE CL/cl.h REQUIRED)

# Apart, for programs that must link no GPU code.
copyplan_library(topology
  SOURCES host/process_cpus.cpp host/topology.cpp
  PUBLIC copyplan_base
  PRIVATE ${CMAKE_DL_LIBS})

file(GLOB strategies CONFIGURE_DEPENDS strategies/*.cpp)
copyplan_library(transfer
  SOURCES devices.cpp files/file_copy.cpp files/open_file.cpp mover/files.cpp
          host/allocation.cpp host/fresh_pages.cpp host/pages.cpp host/prefault.cpp
          staging/burst_copy.cpp staging/device_bounce.cpp staging/queueing.cpp
          staging/chunk_queue.cpp staging/thread_pool.cpp staging/engine.cpp
          staging/host_side.cpp staging/parallel_copy.cpp staging/revocable_copy.cpp staging/routines.cpp
          ${strategies} mover/array_layout.cpp mover/arrays.cpp mover/blocks.cpp
          mover/decide.cpp mover/engine_pool.cpp mover/execute.cpp mover/mover.cpp mover/nowait.cpp
          mover/payload_checks.cpp mover/speed_monitor.cpp
          opencl/backend.cpp opencl/image.cpp opencl/loader.cpp opencl/memory.cpp
  PUBLIC copyplan_planner copyplan_topology Threads::Threads
  PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(copyplan_transfer SYSTEM PUBLIC ${COPYPLAN_OPENCL_INCLUDE})

function(embed input symbol)
  add_custom_command(OUTPUT ${symbol}.c DEPENDS ${input} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${symbol}.c -DSYMBOL=${symbol}
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
  target_sources(copyplan_transfer PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c)
endfunction()

embed(${CMAKE_CURRENT_SOURCE_DIR}/opencl/kernels.cl copyplan_opencl_kernels)

if(COPYPLAN_HAS_CUDA)
  # Machine code for each generation, and PTX for the toolkit's oldest, from which the driver compiles the rest.
  # A driver cannot compile a newer toolkit's PTX, and a Jetson Orin runs no machine code but its own.
  execute_process(COMMAND ${COPYPLAN_NVCC} --list-gpu-arch OUTPUT_VARIABLE architectures)
  string(REGEX MATCH "compute_[0-9]+" oldest "${architectures}")
  add_custom_command(OUTPUT kernels.fatbin DEPENDS cuda/kernels.cu
    COMMAND ${COPYPLAN_NVCC} --fatbin -arch=all-major -gencode=arch=compute_87,code=sm_87
            -gencode=arch=${oldest},code=${oldest}
            -Wno-deprecated-gpu-targets -Xfatbin=-compress-all -o kernels.fatbin
            ${CMAKE_CURRENT_SOURCE_DIR}/cuda/kernels.cu)
  embed(${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin copyplan_cuda_kernels)
  target_sources(copyplan_transfer PRIVATE cuda/backend.cpp cuda/context.cpp cuda/driver.cpp cuda/memory.cpp)
  target_include_directories(copyplan_transfer SYSTEM PUBLIC ${COPYPLAN_CUDA_INCLUDE})
else()
  target_sources(copyplan_transfer PRIVATE cuda/absent.cpp)
endif()
