include(../support/instruction_sets.cmake)

# A library, so that the tests of the CUDA back end have the cases too.
add_library(tensorlite_golden_cases STATIC golden_cases.cpp)
target_link_libraries(tensorlite_golden_cases PUBLIC tensorlite_test_support)
target_precompile_headers(tensorlite_golden_cases REUSE_FROM tensorlite_test_support)

tensorlite_add_tests(networks
  convolution_bits_test.cpp
  golden_test.cpp
  layers_test.cpp
  layout_test.cpp
  reference_test.cpp
)
target_link_libraries(networks_tests PRIVATE tensorlite_golden_cases)
tensorlite_test_each_instruction_set(networks)
