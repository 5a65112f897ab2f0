include(../support/instruction_sets.cmake)

tensorlite_add_tests(compiler
  fused_ops_test.cpp inference_test.cpp mixed_precision_test.cpp
  passes_test.cpp written_attention_test.cpp)
tensorlite_test_each_instruction_set(compiler)
