add_executable(made_up_worker scripted_jobs.cpp)
target_link_libraries(made_up_worker PRIVATE copyplan_worker_main copyplan_made_up)

copyplan_unit_test(daemon SOURCES embedded_test.cpp LINK copyplan_service)
target_compile_definitions(test_daemon PRIVATE MADE_UP_WORKER="$<TARGET_FILE:made_up_worker>")
add_dependencies(test_daemon made_up_worker)

add_executable(bench_socket bench_daemon.cpp bench_socket.cpp)
target_link_libraries(bench_socket PRIVATE copyplan_ipc copyplan_made_up Threads::Threads)
add_dependencies(bench_socket copypland made_up_worker)
