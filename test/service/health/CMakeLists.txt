copyplan_unit_test(health
  SOURCES device_checks_test.cpp doctor_test.cpp host_checks_test.cpp metrics_test.cpp
  LINK copyplan_health)
