if(NOT TENSORLITE_WITH_CLUSTER OR NOT TARGET tensorlite_cli)
  add_test(NAME server.absent COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: the tests of parameter servers need the cluster strategies and the command.")
  set_tests_properties(server.absent PROPERTIES LABELS server SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

# Servers and workers as threads, with no call of gRPC, so that ThreadSanitizer can judge them.
tensorlite_add_tests(server failure_test.cpp local_cluster.cpp protocol_test.cpp strays_test.cpp
  training_test.cpp)
target_link_libraries(server_tests PRIVATE tensorlite::tensorlite)
tensorlite_use_headers(server_tests protozero/pbf_writer.hpp libprotozero-dev)

add_executable(server_job job.cpp)
target_link_libraries(server_job PRIVATE tensorlite_conformance tensorlite::tensorlite)
target_precompile_headers(server_job REUSE_FROM tensorlite_test_support)

tensorlite_add_tests(server_jobs job_test.cpp ../cli/process.cpp)
target_link_libraries(server_jobs_tests PRIVATE tensorlite_launch_rules tensorlite::tensorlite)
add_dependencies(server_jobs_tests server_job tensorlite_cli)
set_source_files_properties(../cli/process.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_COMMAND="$<TARGET_FILE:tensorlite_cli>")

if(COMMAND tensorlite_link_standin)
  add_executable(server_job_standin $<TARGET_OBJECTS:server_job>)
  target_link_libraries(server_job_standin PRIVATE tensorlite_conformance)
  tensorlite_link_standin(server_job_standin)
  add_dependencies(server_jobs_tests server_job_standin)
endif()
