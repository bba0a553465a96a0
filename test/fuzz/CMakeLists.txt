# A project of its own, for clang: scripts/fuzz builds it. It compiles only the parsers and what they call.
cmake_minimum_required(VERSION 3.22)
project(copyplan_fuzz LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
get_filename_component(root ../.. ABSOLUTE)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(yaml-cpp REQUIRED)

add_compile_options(-O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(sources
  base/expression base/numeral base/parse_dtype base/parse_size base/parse_time base/text base/words
  planner/model/curve planner/model/curve_summary planner/model/device planner/model/extent
  planner/model/profile planner/model/request planner/model/strategy
  formats/field formats/json formats/profile_json formats/request_fields formats/request_json formats/series_parts
  formats/writer
  ipc/frames ipc/varlink
  config/device_rules config/settings config/yaml_tree config/yaml_values)
list(TRANSFORM sources REPLACE ".+" "${root}/\\0.cpp")
add_library(parsers STATIC ${sources})
target_include_directories(parsers PUBLIC ${root})
target_link_libraries(parsers PUBLIC fmt::fmt nlohmann_json::nlohmann_json
  $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

foreach(name sizes frames requests profiles configuration)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE parsers)
endforeach()
