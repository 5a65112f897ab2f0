# A library, so that a strategy whose replicas are other processes can run the scenarios there.
add_library(tensorlite_conformance STATIC conformance.cpp example_scenarios.cpp
  network_scenarios.cpp)
# The examples' models are headers that need no other library, so every build has them.
target_include_directories(tensorlite_conformance PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(tensorlite_conformance PUBLIC tensorlite_test_support)
target_precompile_headers(tensorlite_conformance REUSE_FROM tensorlite_test_support)

tensorlite_add_tests(strategy
  conformance_test.cpp mirrored_test.cpp row_tree_test.cpp same_bits_test.cpp thread_pool_test.cpp
  tuner_test.cpp)
target_link_libraries(strategy_tests PRIVATE tensorlite_conformance)

# The recorded fingerprints, once more with AVX2 for a machine whose best is AVX-512.
add_test(NAME strategy.same_bits_with_avx2 COMMAND strategy_tests --gtest_filter=*EveryMachine*)
set_tests_properties(strategy.same_bits_with_avx2 PROPERTIES
  ENVIRONMENT TENSORLITE_ISA=avx2
  SKIP_REGULAR_EXPRESSION "which this machine cannot run"
  LABELS strategy)
