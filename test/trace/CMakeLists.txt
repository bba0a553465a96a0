copyplan_unit_test(trace
  SOURCES findings_test.cpp recording_file_test.cpp
  LINK copyplan_made_up copyplan_trace)

# A sanitizer's runtime must be the first library of a process.
if(COPYPLAN_SANITIZE)
  return()
endif()

function(copyplan_diagnosis_test name file)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest -q -rs -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300
    ENVIRONMENT "COPYPLAN_BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endfunction()

copyplan_diagnosis_test(findings_opencl test_opencl_findings.py)
if(COPYPLAN_HAS_CUDA)
  copyplan_diagnosis_test(findings_simulated test_cuda_findings.py)
  copyplan_use_simulated_cuda(findings_simulated)
endif()
