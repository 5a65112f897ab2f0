# Rules of CUDA, cuDNN and NCCL whose breaking a plain run on one GPU does not show.
add_executable(faults_standin_tests faults_test.cpp)
target_link_libraries(faults_standin_tests PRIVATE tensorlite_test_support GTest::gmock_main)
target_precompile_headers(faults_standin_tests REUSE_FROM tensorlite_test_support)
tensorlite_link_standin(faults_standin_tests)
gtest_discover_tests(faults_standin_tests
  TEST_PREFIX standin.faults. TEST_FILTER -GpuJob.* DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
  PROPERTIES LABELS cuda-faults TIMEOUT 60)

if(TENSORLITE_WITH_CLUSTER AND TARGET tensorlite_cli)
  foreach(test OutlivesAKilledWorker CapturesAgainInEveryProcess FlushesItsSumsAtTheEnd)
    add_test(NAME standin.faults.GpuJob.${test}
      COMMAND tensorlite_cli_standin launch --workers 2 --gpus 1
      -- $<TARGET_FILE:faults_standin_tests> --gtest_filter=GpuJob.${test})
    set_tests_properties(standin.faults.GpuJob.${test} PROPERTIES LABELS cuda-faults TIMEOUT 60)
  endforeach()
  # The job fails, and the chief's own test has to pass.
  set_tests_properties(standin.faults.GpuJob.OutlivesAKilledWorker PROPERTIES
    PASS_REGULAR_EXPRESSION "PASSED  . 1 test")
endif()
