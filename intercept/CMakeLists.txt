# For whoever reads the counters, or the tables of a trace.
add_library(copyplan_intercept INTERFACE)
set(root ${PROJECT_BINARY_DIR}/include/intercept)
file(MAKE_DIRECTORY ${root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/intercept SYMBOLIC)
target_include_directories(copyplan_intercept INTERFACE ${root})

# How both preloaded libraries find a program's calls.
add_library(copyplan_preload OBJECT preload/asan.cpp preload/dlsym.cpp preload/hook.cpp preload/symbols.cpp)
target_link_libraries(copyplan_preload PUBLIC copyplan_intercept Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(copyplan_preload PUBLIC -fno-exceptions -fno-rtti -fno-threadsafe-statics)
target_include_directories(copyplan_preload SYSTEM PUBLIC ${COPYPLAN_OPENCL_INCLUDE})
target_link_options(copyplan_preload INTERFACE LINKER:-Bsymbolic-functions)

# What LD_PRELOAD names under `run`. It is linked as C, so a use of the C++ runtime fails to link.
add_library(copyplan_run MODULE preload/gate.cpp)
target_link_libraries(copyplan_run PRIVATE copyplan_preload)
set_target_properties(copyplan_run PROPERTIES OUTPUT_NAME copyplan-run LINKER_LANGUAGE C)

# The same under `trace`. Of trace/ it needs only the enumerations, and it has an unwinder of its own.
add_library(copyplan_record MODULE
  record/calls.cpp record/entry.cpp record/host_bytes.cpp record/job.cpp record/streams.cpp record/timing.cpp
  record/sites/native_stack.cpp record/sites/python_frames.cpp record/sites/python_stack.cpp record/sites/site.cpp
  record/opencl/buffers.cpp record/opencl/events.cpp record/opencl/hooks.cpp record/opencl/loader.cpp
  record/opencl/maps.cpp record/opencl/queues.cpp)
find_path(COPYPLAN_XXHASH_INCLUDE xxhash.h REQUIRED)
target_include_directories(copyplan_record SYSTEM PRIVATE ${COPYPLAN_XXHASH_INCLUDE})
target_include_directories(copyplan_record PRIVATE $<TARGET_PROPERTY:copyplan_trace,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(copyplan_record PRIVATE copyplan_preload)
target_link_options(copyplan_record PRIVATE -static-libgcc LINKER:--exclude-libs,ALL
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/record/exports.map)
set_target_properties(copyplan_record PROPERTIES OUTPUT_NAME copyplan-record LINKER_LANGUAGE C)

# What libcopyplan-run loads at the first copy that could gain. It has private copies of all but the C library.
add_library(copyplan_reroute MODULE
  reroute/guest_mover.cpp reroute/host_memory.cpp reroute/options.cpp reroute/own_fmt.cpp reroute/start.cpp)
set_source_files_properties(reroute/own_fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_library(COPYPLAN_STATIC_SQLITE libsqlite3.a)
if(COPYPLAN_STATIC_SQLITE)
  # Ahead of the shared one, which is then not needed.
  target_link_libraries(copyplan_reroute PRIVATE -Wl,--undefined=sqlite3_open_v2 ${COPYPLAN_STATIC_SQLITE})
endif()
find_library(COPYPLAN_STATIC_ZLIB libz.a)
if(COPYPLAN_STATIC_ZLIB)
  target_link_libraries(copyplan_reroute PRIVATE
    -Wl,--undefined=gzopen,--undefined=gzread ${COPYPLAN_STATIC_ZLIB})
endif()
target_link_libraries(copyplan_reroute PRIVATE copyplan_intercept copyplan_profile_source copyplan_transfer)
target_link_options(copyplan_reroute PRIVATE -static-libstdc++ -static-libgcc
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/reroute/exports.map LINKER:--exclude-libs,ALL
  LINKER:--wrap=dlsym LINKER:--wrap=__cxa_atexit LINKER:--gc-sections)
set_target_properties(copyplan_reroute PROPERTIES OUTPUT_NAME copyplan-reroute
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/reroute/exports.map)

foreach(target copyplan_run copyplan_record copyplan_reroute)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--as-needed LINKER:--no-undefined)
endforeach()

if(COPYPLAN_HAS_CUDA)
  target_sources(copyplan_preload PRIVATE cuda/proc_address.cpp cuda/shapes.cpp)
  target_include_directories(copyplan_preload SYSTEM PUBLIC ${COPYPLAN_CUDA_INCLUDE})
  target_sources(copyplan_run PRIVATE cuda/hooks.cpp cuda/screen.cpp)
  target_sources(copyplan_record PRIVATE
    record/cuda/copies.cpp record/cuda/driver.cpp record/cuda/events.cpp record/cuda/hooks.cpp)
  target_sources(copyplan_reroute PRIVATE cuda/objections.cpp cuda/reroute.cpp)
else()
  target_sources(copyplan_preload PRIVATE cuda/absent.cpp)
endif()

target_sources(copyplan_run PRIVATE
  opencl/command_hooks.cpp opencl/driver_memory.cpp opencl/hooks.cpp opencl/queue_turn.cpp opencl/screen.cpp)
target_sources(copyplan_reroute PRIVATE
  opencl/event_times.cpp opencl/movers.cpp opencl/reroute.cpp opencl/shapes.cpp opencl/stand_in.cpp)
