include(../support/instruction_sets.cmake)

tensorlite_add_tests(estimator estimator_test.cpp estimator_files_test.cpp ensemble_test.cpp
  explanation_test.cpp
  interval_test.cpp kept_work_test.cpp modelling_test.cpp reading_test.cpp row_predictor_test.cpp
  scores_test.cpp spellings_test.cpp streaming_test.cpp targets_test.cpp)
tensorlite_use_headers(estimator_tests nlohmann/json.hpp nlohmann-json3-dev)

# The GPUs' tests have these too.
add_library(replay_rules OBJECT
  replay_random_effects_test.cpp replay_random_test.cpp replay_rows_test.cpp replay_rules_test.cpp)
target_link_libraries(replay_rules PRIVATE tensorlite_test_support)
target_precompile_headers(replay_rules REUSE_FROM tensorlite_test_support)

tensorlite_add_tests(replay $<TARGET_OBJECTS:replay_rules> replay_on_cpus.cpp)
tensorlite_test_each_instruction_set(replay)
tensorlite_add_tests(trainer
  trainer_effects_test.cpp trainer_model_test.cpp trainer_oversight_test.cpp)
# A program of its own, because it replaces malloc.
tensorlite_add_tests(allocation replay_allocation_test.cpp)
