copyplan_library(explain
  SOURCES
    calls.cpp causes.cpp diagnosis.cpp instructions.cpp vendor_calls.cpp
  PUBLIC copyplan_planner)
