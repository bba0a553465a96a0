copyplan_unit_test(base SOURCES parsing_test.cpp spellings_test.cpp LINK copyplan_made_up copyplan_formats)
