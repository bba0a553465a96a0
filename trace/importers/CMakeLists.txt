copyplan_library(importers
  SOURCES activity.cpp builder.cpp chrome_json.cpp host_pass.cpp
          nsight.cpp pytorch.cpp site_names.cpp trace_file.cpp
  PUBLIC copyplan_trace
  PRIVATE copyplan_store copyplan_formats)
