find_package(yaml-cpp REQUIRED)

# The target got its namespace in yaml-cpp 0.8.
copyplan_library(config
  SOURCES device_rules.cpp settings.cpp yaml_tree.cpp yaml_values.cpp
  PUBLIC copyplan_planner
  PRIVATE $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
