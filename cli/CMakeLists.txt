# Apart, since the library gives plans and diagnoses in the same words.
copyplan_library(answers
  SOURCES render/answer_text.cpp render/output.cpp render/plan_text.cpp render/readings_text.cpp render/request_text.cpp
  PUBLIC copyplan_formats)
target_compile_options(copyplan_answers PRIVATE -O1)

copyplan_library(cli
  SOURCES
    command_line.cpp host_checks.cpp request_options.cpp series_filter.cpp source.cpp
    verb.cpp render/curves_csv.cpp render/explanation.cpp render/progress.cpp
    render/range_chart.cpp render/status_text.cpp
    render/verification_text.cpp verbs/check_config.cpp verbs/crossovers.cpp verbs/curves.cpp verbs/devices.cpp
    verbs/compare.cpp verbs/diagnose.cpp verbs/doctor.cpp verbs/export.cpp verbs/import.cpp verbs/metrics.cpp verbs/plan.cpp
    verbs/probe.cpp verbs/report.cpp verbs/status.cpp verbs/verify.cpp verbs/wait.cpp
    launch/shared_file.cpp launch/environment.cpp launch/obstacle.cpp
    launch/program.cpp render/run_report.cpp verbs/run.cpp
    recording/merge_tables.cpp recording/read_tables.cpp recording/sites.cpp verbs/trace.cpp
    output_file.cpp trace_profiles.cpp trace_report.cpp render/findings_text.cpp verbs/analyze.cpp
  PUBLIC copyplan_answers copyplan_profile_source copyplan_service copyplan_formats copyplan_health copyplan_intercept copyplan_ipc copyplan_html
         copyplan_importers copyplan_trace)
target_compile_definitions(copyplan_cli PUBLIC COPYPLAN_CLI_VERSION="${PROJECT_VERSION}"
  PRIVATE COPYPLAN_PRELOAD_FOLDER="${CMAKE_INSTALL_LIBDIR}/copyplan")
# Nothing here is hot, and CLI11 and nlohmann/json compile far faster this way.
target_compile_options(copyplan_cli PRIVATE -O1)

add_executable(copyplan main.cpp)
target_link_libraries(copyplan PRIVATE copyplan_cli)

add_subdirectory(html)
