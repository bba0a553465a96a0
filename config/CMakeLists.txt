find_package(yaml-cpp REQUIRED)

# The target got its namespace in yaml-cpp 0.8.
copyplan_library(config
  SOURCES settings.cpp yaml_tree.cpp
  PUBLIC copyplan_planner
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
