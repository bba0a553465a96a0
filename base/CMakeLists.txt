copyplan_library(base
  SOURCES dtype.cpp parse_size.cpp parse_time.cpp replace_file.cpp text.cpp words.cpp
  PUBLIC fmt::fmt)
