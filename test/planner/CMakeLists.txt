copyplan_unit_test(planner
  SOURCES bounce_test.cpp cache_test.cpp cost_test.cpp diagnosis_test.cpp duplex_test.cpp interval_test.cpp
          questions_test.cpp ranges_test.cpp verification_test.cpp
  LINK copyplan_made_up copyplan_formats)
