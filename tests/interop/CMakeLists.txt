tensorlite_add_tests(interop views_test.cpp)
find_path(TENSORLITE_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED)
target_include_directories(interop_tests SYSTEM PRIVATE ${TENSORLITE_EIGEN_DIR})
tensorlite_use_headers(interop_tests dlpack/dlpack.h libdlpack-dev)

if(TARGET tensorlite_cli)
  tensorlite_add_program(export_features export_features.cpp)
  target_compile_options(export_features PRIVATE -O0)
  add_test(NAME interop.python COMMAND ${PROJECT_SOURCE_DIR}/tests/interop/with-python
    ${CMAKE_CURRENT_SOURCE_DIR}/other_tools.py $<TARGET_FILE_DIR:tensorlite_cli>)
  set_tests_properties(interop.python PROPERTIES LABELS interop SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()
