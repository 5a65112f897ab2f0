include(../support/instruction_sets.cmake)

tensorlite_add_tests(transformers attention_test.cpp layers_test.cpp reference.cpp rotary_test.cpp)
tensorlite_test_each_instruction_set(transformers)
