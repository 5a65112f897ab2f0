# The launcher's decisions, which the tests drive without any processes.
add_library(tensorlite_launch_rules OBJECT launch/policy.cpp launch/resources.cpp launch/system.cpp)
target_include_directories(tensorlite_launch_rules PUBLIC .)
target_link_libraries(tensorlite_launch_rules PUBLIC tensorlite::local)
# It spends its time waiting, so optimising it would only slow the build.
target_compile_options(tensorlite_launch_rules PRIVATE -O0)
tensorlite_warnings(tensorlite_launch_rules)

# What examples/compare_strategies shares with the command.
add_library(tensorlite_compare STATIC
  compare/contest.cpp compare/local_job.cpp output.cpp report_json.cpp)
target_include_directories(tensorlite_compare PUBLIC .)
target_link_libraries(tensorlite_compare PUBLIC tensorlite::local)
tensorlite_use_headers(tensorlite_compare nlohmann/json.hpp nlohmann-json3-dev)
tensorlite_warnings(tensorlite_compare)

tensorlite_add_program(tensorlite_cli
  describe.cpp
  doubts.cpp
  launch/child.cpp
  launch/guard.cpp
  launch/launch.cpp
  main.cpp
  pictures.cpp
  prediction_output.cpp
  problem.cpp
  progress.cpp
  saved.cpp
  scores.cpp
  train.cpp
)
target_link_libraries(tensorlite_cli PRIVATE tensorlite_compare tensorlite_launch_rules)
if(TENSORLITE_WITH_CLUSTER)
  set_property(SOURCE launch/launch.cpp APPEND PROPERTY COMPILE_DEFINITIONS TENSORLITE_WITH_CLUSTER)
endif()
set_target_properties(tensorlite_cli PROPERTIES OUTPUT_NAME tensorlite)
if(TENSORLITE_WITH_PARQUET)
  set_property(TARGET tensorlite_cli APPEND PROPERTY BUILD_RPATH $<TARGET_FILE_DIR:tensorlite_parquet>)
endif()
tensorlite_use_headers(tensorlite_cli CLI/CLI.hpp libcli11-dev)
tensorlite_use_headers(tensorlite_cli nlohmann/json.hpp nlohmann-json3-dev)
target_compile_definitions(tensorlite_cli PRIVATE TENSORLITE_VERSION="${PROJECT_VERSION}")
# Parsing the flags and starting processes take no time to run, but long to optimise.
set_source_files_properties(main.cpp launch/child.cpp launch/guard.cpp launch/launch.cpp
  compare/contest.cpp compare/local_job.cpp report_json.cpp
  pictures.cpp problem.cpp scores.cpp train.cpp PROPERTIES COMPILE_OPTIONS -O0)
