if(NOT TENSORLITE_WITH_CLUSTER OR NOT TARGET tensorlite_cli)
  add_test(NAME workers.absent COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: the tests of workers need the cluster strategies and the command.")
  set_tests_properties(workers.absent PROPERTIES LABELS workers SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

# Tests that every worker of a job runs at once. Those of workers_tests start the jobs.
add_library(every_worker_objects OBJECT
  every/compression_test.cpp every/conformance_test.cpp every/data_test.cpp every/slices_test.cpp
  every/step_test.cpp)
target_link_libraries(every_worker_objects PRIVATE tensorlite_test_support)
target_precompile_headers(every_worker_objects REUSE_FROM tensorlite_test_support)
add_executable(every_worker $<TARGET_OBJECTS:every_worker_objects>)
target_link_libraries(every_worker PRIVATE
  tensorlite_conformance tensorlite::tensorlite GTest::gmock_main)

add_executable(elastic_job elastic_job.cpp)
target_link_libraries(elastic_job PRIVATE tensorlite_test_options tensorlite::tensorlite)

tensorlite_add_tests(workers
  elastic_test.cpp failure_test.cpp feedback_test.cpp job_test.cpp meeting_test.cpp ../cli/process.cpp)
target_link_libraries(workers_tests PRIVATE tensorlite::tensorlite tensorlite_launch_rules)
add_dependencies(workers_tests elastic_job every_worker tensorlite_cli)
set_source_files_properties(failure_test.cpp ../cli/process.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_COMMAND="$<TARGET_FILE:tensorlite_cli>")
set_source_files_properties(job_test.cpp PROPERTIES
  COMPILE_DEFINITIONS PROGRAMS="$<TARGET_FILE_DIR:every_worker>")

if(TARGET standin)
  add_executable(every_worker_standin $<TARGET_OBJECTS:every_worker_objects>)
  target_link_libraries(every_worker_standin PRIVATE tensorlite_conformance GTest::gmock_main)
  tensorlite_link_standin(every_worker_standin)
  add_dependencies(workers_tests every_worker_standin)
  set_property(SOURCE job_test.cpp APPEND PROPERTY COMPILE_DEFINITIONS WITH_STANDIN)
endif()
