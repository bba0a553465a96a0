# Builds for COPYPLAN_ARCH against glibc 2.17, with the compilers and static libraries that scripts/release prepares.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES COPYPLAN_ARCH)
get_filename_component(release ${CMAKE_CURRENT_LIST_DIR}/../../build/release ABSOLUTE)
set(triple ${COPYPLAN_ARCH}-conda-linux-gnu)
set(libraries ${release}/${COPYPLAN_ARCH}/libraries)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${COPYPLAN_ARCH})
set(CMAKE_C_COMPILER ${release}/tools/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${release}/tools/bin/${triple}-g++)
if(COPYPLAN_ARCH STREQUAL aarch64)
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${release}/tools/${triple}/sysroot)
endif()

set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
set(COPYPLAN_NVCC ${release}/tools/bin/nvcc CACHE FILEPATH "")
set(COPYPLAN_CUDA_INCLUDE ${release}/tools/targets/x86_64-linux/include CACHE PATH "")
set(COPYPLAN_NOTICES ${libraries}/third-party-notices.txt)
list(APPEND CMAKE_PREFIX_PATH ${libraries})
# Boost describes its headers only in the host's own library folder.
file(GLOB Boost_DIR /usr/lib/x86_64-linux-gnu/cmake/Boost-*)

foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "-fPIC -ffunction-sections -fdata-sections -fstack-protector-strong")
  set(CMAKE_${language}_STANDARD_INCLUDE_DIRECTORIES ${libraries}/include)
  set(CMAKE_${language}_STANDARD_LIBRARIES "-ldl -pthread")
endforeach()

set(linking "-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL,--gc-sections,--as-needed,-z,relro,-z,now,-S")
# These compilers' own specs would put the path of their folder into every program.
string(APPEND linking " -specs=builtin.specs")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-pie ${linking}")
set(CMAKE_SHARED_LINKER_FLAGS_INIT ${linking})
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${linking})
