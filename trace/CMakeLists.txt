copyplan_library(trace
  SOURCES
    analysis_json.cpp findings.cpp recording_file.cpp findings/how_to_fix.cpp findings/losses.cpp
    findings/prices.cpp findings/processes.cpp findings/remarks.cpp findings/run_model.cpp findings/what_happened.cpp
  PUBLIC copyplan_planner
  PRIVATE copyplan_formats)
# Nothing here is hot.
target_compile_options(copyplan_trace PRIVATE -O1)

add_subdirectory(importers)
