include(../support/instruction_sets.cmake)

# The tests of CUDA's kernels link these too.
add_library(op_tests OBJECT
  bytes_test.cpp
  matmul_test.cpp
  op_table_arranging.cpp
  op_table_elementwise.cpp
  op_table_reductions.cpp
  op_table_shapes.cpp
  op_test.cpp
)
target_link_libraries(op_tests PRIVATE tensorlite_test_support)
target_precompile_headers(op_tests REUSE_FROM tensorlite_test_support)

tensorlite_add_tests(core
  $<TARGET_OBJECTS:op_tests>
  cores_test.cpp
  creation_test.cpp
  edges_test.cpp
  on_cpu.cpp
  product_bits_test.cpp
  tensor_test.cpp
)
tensorlite_test_each_instruction_set(core)
