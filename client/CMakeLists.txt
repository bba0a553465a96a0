# Apart, since cli/ and intercept/ find profiles in the same way.
copyplan_library(profile_source
  SOURCES forks.cpp source.cpp
  PUBLIC copyplan_ipc copyplan_store
  PRIVATE copyplan_transfer)
target_compile_definitions(copyplan_profile_source PUBLIC COPYPLAN_LIBRARY_VERSION="${PROJECT_VERSION}")

add_library(copyplan_client SHARED
  api_client.cpp api_copy.cpp api_files.cpp api_mover.cpp api_plan.cpp
  auto_probe.cpp boundary.cpp profile_cache.cpp)
add_library(copyplan::client ALIAS copyplan_client)
copyplan_expose_folder(copyplan_client)
target_include_directories(copyplan_client PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(copyplan_client PRIVATE
  copyplan_answers copyplan_formats copyplan_ipc copyplan_planner copyplan_profile_source copyplan_store copyplan_transfer
  nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})

# nodelete: the library's threads and fork handlers may outlive a dlclose.
target_link_options(copyplan_client PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:-z,nodelete LINKER:-z,now
  LINKER:--as-needed LINKER:--no-undefined)

# The SOVERSION changes only if the C interface breaks, which it is designed not to.
set_target_properties(copyplan_client PROPERTIES
  OUTPUT_NAME copyplan EXPORT_NAME client VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH} SOVERSION 1
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_executable(copyplan_launcher python/launcher.c)
# It gets the name copyplan only when it is installed, or Ninja may take the target copyplan to mean this file.
set_target_properties(copyplan_launcher PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/launcher)
