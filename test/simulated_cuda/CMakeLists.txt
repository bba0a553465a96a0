# In a folder of its own, so that only a program that is pointed there takes it for NVIDIA's driver.
add_library(simulated_cuda SHARED
  batch_calls.cpp capture.cpp contexts.cpp control.cpp copies.cpp copy_calls.cpp devices.cpp entry.cpp errors.cpp
  events.cpp graphs.cpp kernels.cpp memory.cpp modules.cpp pointers.cpp proc_address.cpp scheduling.cpp state.cpp
  streams.cpp)
set_target_properties(simulated_cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${COPYPLAN_SIMULATED_CUDA_FOLDER})
target_include_directories(simulated_cuda SYSTEM PUBLIC ${COPYPLAN_CUDA_INCLUDE})
target_link_libraries(simulated_cuda PRIVATE Threads::Threads)
target_compile_options(simulated_cuda PRIVATE -O0)  # It builds in a third of the time, and mostly calls memmove.
# With -Bsymbolic, cuGetProcAddress gives the library's own functions even where others are preloaded, as the real
# one does. It is never unloaded, because its threads stay.
target_link_options(simulated_cuda PRIVATE
  LINKER:-Bsymbolic LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

copyplan_unit_test(simulated_cuda SOURCES driver_test.cpp LINK simulated_cuda Threads::Threads ${CMAKE_DL_LIBS})
copyplan_use_simulated_cuda(simulated_cuda)
