copyplan_unit_test(probes
  SOURCES probe_test.cpp harness_test.cpp kernel_occupancy_test.cpp recipe_calls_test.cpp samples_test.cpp sweep_test.cpp
  LINK copyplan_explain copyplan_measure copyplan_test_backends)
copyplan_gpu_test(probes)
