# Not installed: scripts/package runs it.
add_executable(copyplan_manual manual/main.cpp)
target_link_libraries(copyplan_manual PRIVATE copyplan_cli)
target_compile_options(copyplan_manual PRIVATE -O0)
