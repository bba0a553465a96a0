copyplan_unit_test(cli SOURCES cli_test.cpp savings_test.cpp LINK copyplan_cli copyplan_made_up)

set(files test_analyze.py test_cli_answers.py test_cli_host.py test_run.py test_run_report.py test_trace_start.py)
copyplan_pytest(cli_quick ${files})
add_dependencies(quick_tests made_up_export made_up_worker)
list(TRANSFORM files PREPEND --ignore=)
copyplan_pytest(cli_system ${files})
