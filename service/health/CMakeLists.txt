copyplan_library(health
  SOURCES acceptance.cpp bandwidth_checks.cpp doctor.cpp driver_checks.cpp fleet.cpp host.cpp
          host_checks.cpp metrics.cpp node_features.cpp placement_checks.cpp profile_checks.cpp record.cpp
  PUBLIC copyplan_ipc copyplan_planner)
