# Only the code that handles each row or cell is optimised. The rest takes no time to run, but
# would take long to optimise.

# The launcher's decisions, which the tests drive without any processes.
add_library(tensorlite_launch_rules OBJECT launch/policy.cpp launch/resources.cpp)
# What examples/compare_strategies shares with the command.
add_library(tensorlite_compare STATIC
  compare/contest.cpp compare/local_job.cpp output.cpp report_json.cpp)
set_source_files_properties(output.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
add_library(tensorlite_cli_rows OBJECT
  describe.cpp doubts.cpp prediction_output.cpp progress.cpp saved.cpp)
tensorlite_add_program(tensorlite_cli
  launch/child.cpp launch/guard.cpp launch/launch.cpp
  main.cpp pictures.cpp problem.cpp scores.cpp train.cpp)

foreach(part launch_rules compare cli_rows cli)
  set(target tensorlite_${part})
  target_include_directories(${target} PUBLIC .)
  target_link_libraries(${target} PUBLIC tensorlite::local)
  if(NOT part STREQUAL cli_rows)
    target_compile_options(${target} PRIVATE -O0)
  endif()
  tensorlite_use_headers(${target} nlohmann/json.hpp nlohmann-json3-dev)
  tensorlite_warnings(${target})
  if(TENSORLITE_UNITY_BUILD)
    tensorlite_join_sources(${target})
  endif()
endforeach()

target_link_libraries(tensorlite_cli PRIVATE
  tensorlite_cli_rows tensorlite_compare tensorlite_launch_rules)
tensorlite_use_headers(tensorlite_cli CLI/CLI.hpp libcli11-dev)
target_compile_definitions(tensorlite_cli PRIVATE TENSORLITE_VERSION="${PROJECT_VERSION}"
  $<$<BOOL:${TENSORLITE_WITH_CLUSTER}>:TENSORLITE_WITH_CLUSTER>)
set_target_properties(tensorlite_cli PROPERTIES OUTPUT_NAME tensorlite)
if(TENSORLITE_WITH_PARQUET)
  set_property(TARGET tensorlite_cli APPEND PROPERTY BUILD_RPATH $<TARGET_FILE_DIR:tensorlite_parquet>)
endif()
