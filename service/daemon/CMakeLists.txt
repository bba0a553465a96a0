add_executable(copypland
  main.cpp measuring.cpp
  supervisor.cpp)
copyplan_expose_folder(copypland)
target_link_libraries(copypland PRIVATE copyplan_service copyplan_health copyplan_ipc_server)
add_dependencies(copypland copyplan-worker)
