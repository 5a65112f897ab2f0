# Compiles the C++ in the README and the manual, and checks the links between their pages.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_path(TENSORLITE_EIGEN_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED)
find_path(TENSORLITE_DIR_OF_dlpack_dlpack_h dlpack/dlpack.h REQUIRED)
add_test(NAME docs.code_and_links COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check.py
  ${CMAKE_CXX_COMPILER} -isystem ${TENSORLITE_EIGEN_DIR} -I${TENSORLITE_DIR_OF_dlpack_dlpack_h})
set_tests_properties(docs.code_and_links PROPERTIES LABELS docs TIMEOUT 600)
