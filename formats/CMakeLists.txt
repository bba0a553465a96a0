find_package(ZLIB REQUIRED)

copyplan_library(formats
  SOURCES export_reader.cpp field.cpp json.cpp plan_json.cpp profile_json.cpp request_fields.cpp series_json.cpp
  PUBLIC copyplan_explain nlohmann_json::nlohmann_json ZLIB::ZLIB)
