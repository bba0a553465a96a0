copyplan_unit_test(trace
  SOURCES findings_test.cpp recording_file_test.cpp
  LINK copyplan_made_up copyplan_trace)
