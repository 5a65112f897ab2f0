# Compiles the C++ in the README and the manual, and checks the links between their pages.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_path(TENSORLITE_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED)
find_path(TENSORLITE_DIR_OF_dlpack_dlpack_h dlpack/dlpack.h REQUIRED)
add_test(NAME docs.code_and_links COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check.py
  ${CMAKE_CXX_COMPILER} -isystem ${TENSORLITE_EIGEN_DIR} -I${TENSORLITE_DIR_OF_dlpack_dlpack_h})
set_tests_properties(docs.code_and_links PROPERTIES LABELS docs TIMEOUT 600)

# Runs their commands and their Python, as far as this build has the programs.
if(TARGET tensorlite_cli)
  set(bin $<TARGET_FILE_DIR:tensorlite_cli>)
  set(lacking "$<$<NOT:$<BOOL:${TENSORLITE_WITH_PARQUET}>>:parquet>")
  string(APPEND lacking " $<$<NOT:$<BOOL:${TENSORLITE_WITH_CLUSTER}>>:cluster>")
  foreach(program speech images language_model fine_tune train_step train_step_standin
      tensorlite_cli_standin)
    string(APPEND lacking " $<$<NOT:$<TARGET_EXISTS:${program}>>:${program}>")
  endforeach()
  add_test(NAME docs.commands COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/commands.py
    ${bin} "--without=${lacking}")
  add_test(NAME docs.onnx_runtime COMMAND ${PROJECT_SOURCE_DIR}/tests/interop/with-python
    -B ${CMAKE_CURRENT_SOURCE_DIR}/python_blocks.py deploying.md ${bin})
  add_test(NAME docs.pytorch COMMAND ${PROJECT_SOURCE_DIR}/tests/onnx/with-pytorch
    ${CMAKE_CURRENT_SOURCE_DIR}/python_blocks.py onnx.md ${bin})
  set_tests_properties(docs.commands docs.onnx_runtime docs.pytorch PROPERTIES
    LABELS docs SKIP_RETURN_CODE 77 TIMEOUT 600)
  set_tests_properties(docs.commands PROPERTIES PROCESSORS 2)
  # Each Python is installed by the first test that needs it, and two must not do that at once.
  set_tests_properties(docs.onnx_runtime PROPERTIES DEPENDS interop.python)
  set_tests_properties(docs.pytorch PROPERTIES RESOURCE_LOCK pytorch TIMEOUT 1200)
endif()
