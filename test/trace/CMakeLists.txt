copyplan_unit_test(trace
  SOURCES findings_test.cpp recording_file_test.cpp verdict_test.cpp
  LINK copyplan_formats copyplan_made_up copyplan_trace)

copyplan_pytest(findings_opencl test_opencl_findings.py)
copyplan_pytest(findings_simulated SIMULATED test_cuda_findings.py)
