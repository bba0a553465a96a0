# In those programs, so that the sanitizers and the simulated driver run them too.
target_sources(test_client PRIVATE file_calls_test.cpp)
target_sources(test_transfer PRIVATE file_ways_test.cpp)

if(COPYPLAN_SANITIZE)
  return()
endif()

function(python_test name)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest -q -rs -p no:cacheprovider ${ARGN})
  set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED wheel TIMEOUT 900
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/wheel/site;PYTHONDONTWRITEBYTECODE=1")
endfunction()

python_test(files_python .)
if(COPYPLAN_HAS_CUDA)
  python_test(files_python_simulated test_round_trips.py test_mishaps.py)
  copyplan_use_simulated_cuda(files_python_simulated)
endif()
