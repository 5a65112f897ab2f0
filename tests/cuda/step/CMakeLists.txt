tensorlite_add_cuda_tests(replay $<TARGET_OBJECTS:replay_rules> replay_on_gpus.cpp)
tensorlite_add_cuda_tests(step conformance_test.cpp profiler_test.cpp step_test.cpp tables_test.cpp
  LIBRARIES tensorlite_conformance)
tensorlite_add_standin_tests(costs choice_test.cpp costs_test.cpp tensor_cores_test.cpp)
