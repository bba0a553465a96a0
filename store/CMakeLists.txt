find_package(SQLite3 3.31 REQUIRED)

copyplan_library(store
  SOURCES archive.cpp digest.cpp host_identity.cpp host_views.cpp lock_file.cpp reader.cpp records.cpp
          schema.cpp series_rows.cpp sqlite.cpp store.cpp
  PUBLIC copyplan_planner
  PRIVATE copyplan_formats SQLite::SQLite3)
