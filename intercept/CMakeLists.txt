# For whoever reads the counters.
add_library(copyplan_intercept INTERFACE)
set(root ${PROJECT_BINARY_DIR}/include/intercept)
file(MAKE_DIRECTORY ${root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/intercept SYMBOLIC)
target_include_directories(copyplan_intercept INTERFACE ${root})

# What LD_PRELOAD names. It is linked as C, so a use of the C++ runtime fails to link.
add_library(copyplan_run MODULE
  preload/asan.cpp preload/dlsym.cpp preload/gate.cpp preload/hook.cpp preload/symbols.cpp)
target_link_libraries(copyplan_run PRIVATE copyplan_intercept Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(copyplan_run PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics)
target_link_options(copyplan_run PRIVATE LINKER:-Bsymbolic-functions)
set_target_properties(copyplan_run PROPERTIES OUTPUT_NAME copyplan-run LINKER_LANGUAGE C)

# What that loads at the first copy that could gain. It has private copies of all but the C library.
add_library(copyplan_reroute MODULE
  reroute/guest_mover.cpp reroute/host_memory.cpp reroute/options.cpp reroute/own_fmt.cpp reroute/start.cpp)
set_source_files_properties(reroute/own_fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_library(COPYPLAN_STATIC_SQLITE libsqlite3.a)
if(COPYPLAN_STATIC_SQLITE)
  # Ahead of the shared one, which is then not needed.
  target_link_libraries(copyplan_reroute PRIVATE -Wl,--undefined=sqlite3_open_v2 ${COPYPLAN_STATIC_SQLITE})
endif()
target_link_libraries(copyplan_reroute PRIVATE copyplan_intercept copyplan_profile_source copyplan_transfer)
target_link_options(copyplan_reroute PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/reroute/exports.map LINKER:--exclude-libs,ALL
  LINKER:--wrap=dlsym LINKER:--wrap=__cxa_atexit LINKER:--gc-sections)
set_target_properties(copyplan_reroute PROPERTIES OUTPUT_NAME copyplan-reroute
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/reroute/exports.map)

foreach(target copyplan_run copyplan_reroute)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed LINKER:--no-undefined)
endforeach()

if(COPYPLAN_HAS_CUDA)
  target_sources(copyplan_run PRIVATE cuda/hooks.cpp cuda/screen.cpp cuda/shapes.cpp)
  target_include_directories(copyplan_run SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
  target_sources(copyplan_reroute PRIVATE cuda/objections.cpp cuda/reroute.cpp)
else()
  target_sources(copyplan_run PRIVATE cuda/absent.cpp)
endif()

target_sources(copyplan_run PRIVATE
  opencl/command_hooks.cpp opencl/driver_memory.cpp opencl/hooks.cpp opencl/queue_turn.cpp opencl/screen.cpp)
target_include_directories(copyplan_run SYSTEM PRIVATE ${COPYPLAN_OPENCL_INCLUDE})
target_sources(copyplan_reroute PRIVATE
  opencl/event_times.cpp opencl/movers.cpp opencl/reroute.cpp opencl/shapes.cpp opencl/stand_in.cpp)
