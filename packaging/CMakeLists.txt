# Not installed: scripts/package runs it.
add_executable(copyplan_manual manual/completion.cpp manual/main.cpp manual/man_page.cpp)
target_link_libraries(copyplan_manual PRIVATE copyplan_cli)
target_compile_options(copyplan_manual PRIVATE -O0)
