if(NOT TARGET tensorlite_cli)
  return()
endif()
tensorlite_add_tests(cli answers_test.cpp cases_test.cpp command_test.cpp kept_work_test.cpp
  launch_test.cpp output_test.cpp process.cpp tables_test.cpp)
target_link_libraries(cli_tests PRIVATE tensorlite_launch_rules)
add_dependencies(cli_tests tensorlite_cli)
tensorlite_use_headers(cli_tests nlohmann/json.hpp nlohmann-json3-dev)
set_source_files_properties(process.cpp PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_COMMAND="$<TARGET_FILE:tensorlite_cli>")

# The program every_worker is defined in tests/workers.
if(TENSORLITE_WITH_CLUSTER)
  target_sources(cli_tests PRIVATE cluster_test.cpp nodes_test.cpp)
  add_dependencies(cli_tests every_worker)
  set_source_files_properties(tables_test.cpp PROPERTIES COMPILE_DEFINITIONS TENSORLITE_WITH_CLUSTER)
endif()
