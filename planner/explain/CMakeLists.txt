copyplan_library(explain
  SOURCES
    calls.cpp causes.cpp cuda_recipes.cpp diagnosis.cpp instructions.cpp opencl_recipes.cpp
  PUBLIC copyplan_planner)
