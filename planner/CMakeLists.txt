copyplan_library(planner
  SOURCES
    advisor.cpp copy_planner.cpp overlap_advice.cpp plan_notes.cpp cost/cost_model.cpp
    cost/setting_builder.cpp cost/strategy_set.cpp
    cost/usual_cost.cpp model/curve.cpp model/device.cpp model/profile.cpp model/request.cpp
    model/strategy.cpp verify/random_requests.cpp verify/verification.cpp
  PUBLIC copyplan_base)

add_subdirectory(explain)
