# For whoever reads the counters, or the tables of a trace.
add_library(copyplan_intercept INTERFACE)
set(root ${PROJECT_BINARY_DIR}/include/intercept)
file(MAKE_DIRECTORY ${root})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/intercept SYMBOLIC)
target_include_directories(copyplan_intercept INTERFACE ${root})

# The hooks, the decoders and the recorder. They need only libc, and have an unwinder of their own.
add_library(copyplan_preload OBJECT
  preload/dlsym.cpp preload/hook.cpp preload/imports.cpp preload/musl.cpp preload/process.cpp preload/rerouting.cpp
  preload/stream_lock.cpp preload/symbols.cpp
  opencl/copies.cpp opencl/decode.cpp opencl/driver_memory.cpp opencl/hooks.cpp
  record/calls.cpp record/host_work.cpp record/job.cpp record/sources.cpp record/timing.cpp
  record/sites/native_stack.cpp record/sites/python_frames.cpp record/sites/site.cpp
  record/opencl/buffers.cpp record/opencl/queues.cpp)
if(COPYPLAN_HAS_CUDA)
  target_sources(copyplan_preload PRIVATE
    cuda/decode.cpp cuda/driver.cpp cuda/hooks.cpp cuda/pinning.cpp record/cuda/copies.cpp)
  target_include_directories(copyplan_preload SYSTEM PRIVATE ${COPYPLAN_CUDA_INCLUDE})
else()
  target_sources(copyplan_preload PRIVATE cuda/absent.cpp)
endif()
find_path(COPYPLAN_XXHASH_INCLUDE xxhash.h REQUIRED)
target_include_directories(copyplan_preload SYSTEM PRIVATE ${COPYPLAN_OPENCL_INCLUDE} ${COPYPLAN_XXHASH_INCLUDE})
target_include_directories(copyplan_preload PRIVATE
  $<TARGET_PROPERTY:copyplan_trace,INTERFACE_INCLUDE_DIRECTORIES> ${PROJECT_BINARY_DIR}/include/transfer)
target_link_libraries(copyplan_preload PUBLIC copyplan_intercept Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(copyplan_preload PRIVATE -fno-exceptions -fno-rtti -fno-threadsafe-statics)
# See preload/musl.cpp. musl has no fortified functions, and on Arm the stack's canary is in glibc's loader.
target_compile_options(copyplan_preload PRIVATE -U_FORTIFY_SOURCE)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  target_compile_options(copyplan_preload PRIVATE -fno-stack-protector)
endif()

# What LD_PRELOAD names under `run` and under `trace`. They are linked as C, so a use of the C++ runtime fails.
add_library(copyplan_run MODULE preload/run.cpp)
add_library(copyplan_record MODULE)
foreach(verb run record)
  target_link_libraries(copyplan_${verb} PRIVATE copyplan_preload)
  target_link_options(copyplan_${verb} PRIVATE -static-libgcc LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions
    LINKER:--wrap=dlvsym,--wrap=__register_atfork,--wrap=_dl_find_object,--wrap=__getauxval
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/preload/exports.map)
  set_target_properties(copyplan_${verb} PROPERTIES OUTPUT_NAME copyplan-${verb} LINKER_LANGUAGE C)
endforeach()

# What they load at the first copy that could gain. It has private copies of all but the C library.
add_library(copyplan_reroute MODULE reroute/counting.cpp reroute/guest_mover.cpp reroute/movers.cpp
  reroute/own_fmt.cpp reroute/own_heap.cpp reroute/pinning.cpp)
target_include_directories(copyplan_reroute PRIVATE ${PROJECT_BINARY_DIR}/include/trace)
set_source_files_properties(reroute/own_fmt.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
find_library(COPYPLAN_STATIC_SQLITE libsqlite3.a)
if(COPYPLAN_STATIC_SQLITE)
  # Ahead of the shared one, which is then not needed.
  target_link_libraries(copyplan_reroute PRIVATE -Wl,--undefined=sqlite3_open_v2 ${COPYPLAN_STATIC_SQLITE})
endif()
find_library(COPYPLAN_STATIC_ZLIB libz.a)
if(COPYPLAN_STATIC_ZLIB)
  target_link_libraries(copyplan_reroute PRIVATE
    -Wl,--whole-archive ${COPYPLAN_STATIC_ZLIB} -Wl,--no-whole-archive)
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
