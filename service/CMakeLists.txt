copyplan_library(service
  SOURCES
    embedded.cpp inventory.cpp occupancy.cpp
  PUBLIC copyplan_config copyplan_ipc copyplan_probes copyplan_store copyplan_topology Threads::Threads
  PRIVATE copyplan_health)
target_compile_definitions(copyplan_service PUBLIC COPYPLAN_VERSION="${PROJECT_VERSION}")

add_subdirectory(health)
add_subdirectory(daemon)
