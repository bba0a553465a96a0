copyplan_unit_test(cli SOURCES cli_test.cpp savings_test.cpp LINK copyplan_cli copyplan_made_up)
copyplan_pytest(cli_system)
