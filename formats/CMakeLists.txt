find_package(ZLIB REQUIRED)

copyplan_library(formats
  SOURCES export_outline.cpp export_reader.cpp input_file.cpp
          field.cpp json.cpp plan_json.cpp profile_json.cpp request_fields.cpp request_json.cpp
          series_json.cpp verification_json.cpp
  PUBLIC copyplan_explain nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB)
