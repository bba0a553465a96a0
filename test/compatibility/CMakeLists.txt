# These load the library into Python and into programs built without sanitizers, which those do not allow.
if(COPYPLAN_SANITIZE)
  return()
endif()

add_test(NAME compatibility
  COMMAND ${COPYPLAN_WHEEL_PYTHON} -m pytest -q -rs -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(compatibility PROPERTIES FIXTURES_REQUIRED wheel TIMEOUT 900 ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/wheel/site;COPYPLAN_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY};PYTHONDONTWRITEBYTECODE=1")
