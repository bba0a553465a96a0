find_library(COPYPLAN_LIBSYSTEMD systemd REQUIRED)
add_executable(copypland
  main.cpp measuring.cpp
  supervisor.cpp)
copyplan_expose_folder(copypland)
target_link_libraries(copypland PRIVATE copyplan_service copyplan_health copyplan_ipc_server ${COPYPLAN_LIBSYSTEMD})
add_dependencies(copypland copyplan-worker)
