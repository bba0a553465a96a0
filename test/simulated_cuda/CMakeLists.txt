set(sources
  batch_calls.cpp capture.cpp contexts.cpp control.cpp copies.cpp copy_calls.cpp devices.cpp entry.cpp errors.cpp
  events.cpp graphs.cpp kernels.cpp memory.cpp modules.cpp pointers.cpp proc_address.cpp scheduling.cpp state.cpp
  streams.cpp)
add_library(simulated_cuda_parts OBJECT ${sources})
target_include_directories(simulated_cuda_parts SYSTEM PUBLIC ${COPYPLAN_CUDA_INCLUDE})
target_compile_options(simulated_cuda_parts PRIVATE -O0)  # It builds in a third of the time, and mostly calls memmove.

# Each library lies in a folder of its own, so that only a program that is pointed there takes it for NVIDIA's driver.
function(place_driver target folder)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${COPYPLAN_SIMULATED_CUDA_FOLDER}/${folder})
  # It is never unloaded, because its threads stay.
  target_link_options(${target} PRIVATE LINKER:-z,nodelete)
endfunction()

# Sets `symbols` to the functions that the sources declare for a driver of this version.
function(list_symbols version)
  foreach(source ${sources})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
    file(READ ${source} text)
    string(REGEX REPLACE "[ \n]" "" text "${text}")
    set(entry "ENTRY\\((cu[A-Za-z0-9]+),(_v[0-9])?,(_pt..)?,?([0-9]+)")
    string(REGEX MATCHALL "${entry}" entries "${text}")
    foreach(one ${entries})
      string(REGEX MATCH "${entry}" one "${one}")
      if(CMAKE_MATCH_4 LESS_EQUAL version)
        list(APPEND found ${CMAKE_MATCH_1}${CMAKE_MATCH_2} ${CMAKE_MATCH_1}${CMAKE_MATCH_2}${CMAKE_MATCH_3})
      endif()
    endforeach()
  endforeach()
  list(REMOVE_DUPLICATES found)
  set(symbols ${found} PARENT_SCOPE)
endfunction()

# `fields` initialise the Edition of state.hpp. If they name a version, later functions are not exported.
function(add_edition target folder fields)
  set(symbols "cu*")
  if(fields MATCHES "version=([0-9]+)")
    list_symbols(${CMAKE_MATCH_1})
  endif()
  file(CONFIGURE OUTPUT ${target}.map CONTENT "{ global: @symbols@; simulated_cuda_*; local: *; };\n")
  add_library(${target} SHARED edition.cpp $<TARGET_OBJECTS:simulated_cuda_parts>)
  place_driver(${target} "${folder}")
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  target_compile_definitions(${target} PRIVATE "EDITION=${fields}")
  target_include_directories(${target} SYSTEM PUBLIC ${COPYPLAN_CUDA_INCLUDE})
  target_link_libraries(${target} PRIVATE Threads::Threads)
  # With -Bsymbolic, cuGetProcAddress gives the library's own functions even where others are preloaded, as the real
  # one does.
  target_link_options(${target} PRIVATE
    LINKER:-Bsymbolic LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
endfunction()

add_edition(simulated_cuda "" "")
# A real 11.4 cannot load a later toolkit's kernels either. This one does, so that modules meet contexts without ids.
add_edition(simulated_cuda_11_4 11.4 ".version=11040")
add_edition(simulated_cuda_10_2 10.2 ".version=10020,.loads_compiled_kernels=false")
add_edition(simulated_cuda_integrated integrated ".integrated=true")
add_edition(simulated_cuda_wsl2_inner wsl2/drivers ".wsl2=true")
set_target_properties(simulated_cuda_wsl2_inner PROPERTIES SOVERSION 1.1)

list_symbols(99999)
list(TRANSFORM symbols REPLACE ".+" "EACH(\\0)")
list(JOIN symbols " " symbols)
file(CONFIGURE OUTPUT wsl2_symbols.h CONTENT "#define DRIVER_SYMBOLS(EACH) @symbols@\n")
add_library(simulated_cuda_wsl2 SHARED wsl2_loader.c)
place_driver(simulated_cuda_wsl2 wsl2)
target_include_directories(simulated_cuda_wsl2 PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(simulated_cuda_wsl2 PRIVATE INNER_DRIVER="$<TARGET_FILE:simulated_cuda_wsl2_inner>")
target_compile_options(simulated_cuda_wsl2 PRIVATE -O0)
target_link_libraries(simulated_cuda_wsl2 PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(simulated_cuda_wsl2 simulated_cuda_wsl2_inner)

copyplan_unit_test(simulated_cuda SOURCES driver_test.cpp LINK simulated_cuda Threads::Threads ${CMAKE_DL_LIBS})
copyplan_use_simulated_cuda(simulated_cuda)
copyplan_pytest(simulated_cuda_editions test_editions.py)
