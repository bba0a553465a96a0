copyplan_library(planner
  SOURCES
    advisor.cpp copy_planner.cpp overlap_advice.cpp plan_notes.cpp cost/choice_table.cpp cost/cost_model.cpp
    cost/cost_terms.cpp cost/interval.cpp cost/range_search.cpp cost/ranking.cpp cost/setting_builder.cpp
    cost/strategy_set.cpp cost/usual_cost.cpp model/caller_cpus.cpp model/curve.cpp model/curve_doubt.cpp
    model/curve_summary.cpp model/device.cpp
    model/extent.cpp model/profile.cpp model/request.cpp model/strategy.cpp verify/agreement.cpp
    verify/random_requests.cpp verify/verification_summary.cpp
  PUBLIC copyplan_base)

add_subdirectory(explain)
