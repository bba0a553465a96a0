copyplan_library(trace
  SOURCES
    findings.cpp json.cpp findings/advice.cpp findings/how_to_fix.cpp findings/losses.cpp
    findings/prices.cpp findings/verdict.cpp findings/wording.cpp
  PUBLIC copyplan_planner
  PRIVATE copyplan_formats)
# Nothing here is hot.
target_compile_options(copyplan_trace PRIVATE -O1)

add_subdirectory(importers)
