# They load the library into Python, which sanitizers do not allow.
if(COPYPLAN_SANITIZE)
  return()
endif()

add_test(NAME client_python
  COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(client_python PROPERTIES FIXTURES_REQUIRED wheel TIMEOUT 900 ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/wheel/site;COPYPLAN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1")

if(COPYPLAN_HAS_CUDA)
  add_test(NAME client_python_simulated WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest -q -rs -p no:cacheprovider
            test_safety.py test_interrupts.py test_stress.py test_simulated.py test_tensors.py)
  get_test_property(client_python ENVIRONMENT environment)
  set_tests_properties(client_python_simulated PROPERTIES FIXTURES_REQUIRED wheel TIMEOUT 900
    ENVIRONMENT "${environment}" FAIL_REGULAR_EXPRESSION "needs the simulated")
  copyplan_use_simulated_cuda(client_python_simulated)
endif()
