copyplan_library(trace
  SOURCES
    analysis_json.cpp findings.cpp recording_file.cpp
  PUBLIC copyplan_planner
  PRIVATE copyplan_formats)
