if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Parsing the libraries' headers is most of the compile time, and this way each target pays it once or twice.
# So a name in an anonymous namespace must be unique within its target.
option(CMAKE_UNITY_BUILD "Compile each target's sources in a few large units" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Designated initialisers leave members at their defaults on purpose, and GCC 12 reports -Wrestrict
# falsely inside std::string.
add_compile_options(-Wall -Wextra -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # As on x86-64, so that text is read alike, and one profile gives the same plans everywhere.
  add_compile_options(-fsigned-char -ffp-contract=off)
endif()
if(COPYPLAN_WERROR)
  add_compile_options(-Werror)
endif()
if(COPYPLAN_SANITIZE)
  # Optimizing instrumented code takes far longer than it saves in the tests.
  add_compile_options(-fsanitize=${COPYPLAN_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O0 -g1)
  add_link_options(-fsanitize=${COPYPLAN_SANITIZE})
endif()

if(COPYPLAN_ARCH)
  add_library(copyplan_newer_glibc STATIC ${PROJECT_SOURCE_DIR}/packaging/release/newer_glibc.c)
  link_libraries($<BUILD_INTERFACE:copyplan_newer_glibc>)
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-include${PROJECT_SOURCE_DIR}/packaging/release/newer_glibc.h>)
endif()

# Lets TARGET include "FOLDER/name.hpp". Each folder is reached through a link of its own, not through the
# source root, so including a top folder that a target does not depend on fails to compile. Within one, a wrong
# dependency fails to link.
function(copyplan_expose_folder target)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^(test/)?[^/]+" top ${folder})
  set(source ${PROJECT_SOURCE_DIR}/${top})
  get_filename_component(folder ${top} NAME)
  set(root ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${source} ${root}/${folder} SYMBOLIC)
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${root}>)
endfunction()

# The static library copyplan_NAME of the current folder.
function(copyplan_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(copyplan_${name} STATIC ${ARG_SOURCES})
  copyplan_expose_folder(copyplan_${name})
  target_link_libraries(copyplan_${name} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()
