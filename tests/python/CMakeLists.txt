if(NOT TARGET tensorlite_python OR NOT TARGET tensorlite_cli)
  add_test(NAME python.absent COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: these tests need TENSORLITE_BUILD_PYTHON and the command.")
  set_tests_properties(python.absent PROPERTIES LABELS python SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()
find_package(Python REQUIRED COMPONENTS Interpreter)
foreach(name conventions estimators tables)
  add_test(NAME python.${name} COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_tests_properties(python.${name} PROPERTIES
    ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python LABELS python TIMEOUT 600)
endforeach()
