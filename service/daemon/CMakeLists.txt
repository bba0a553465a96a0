add_executable(copypland
  log.cpp main.cpp measuring.cpp public_files.cpp
  supervisor.cpp
  protocol/caller.cpp protocol/long_calls.cpp
  protocol/planner_protocol.cpp)
copyplan_expose_folder(copypland)
target_link_libraries(copypland PRIVATE copyplan_service copyplan_health copyplan_ipc_server)
add_dependencies(copypland copyplan-worker)
