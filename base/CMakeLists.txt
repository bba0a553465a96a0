copyplan_library(base
  SOURCES
    expression.cpp numeral.cpp parse_dtype.cpp parse_rate.cpp parse_size.cpp parse_time.cpp pci_slot.cpp replace_file.cpp
    size_readings.cpp text.cpp words.cpp
  PUBLIC fmt::fmt)
