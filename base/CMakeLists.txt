copyplan_library(base
  SOURCES dtype.cpp parse_size.cpp parse_time.cpp pci_slot.cpp replace_file.cpp scanner.cpp text.cpp words.cpp
  PUBLIC fmt::fmt)
