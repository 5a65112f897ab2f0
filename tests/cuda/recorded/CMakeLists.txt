# Each program has to print on the stand-in what it printed on a real GPU.
standin_add_kernels(recorded_replay_kernels replay.cu)
foreach(name runtime capture replay linear conv collective)
  if(name STREQUAL replay)
    add_executable(recorded_${name} $<TARGET_OBJECTS:recorded_replay_kernels>)
  else()
    add_executable(recorded_${name} ${name}.cpp)
  endif()
  target_compile_options(recorded_${name} PRIVATE -O0)
  target_link_libraries(recorded_${name} PRIVATE standin)
  add_test(NAME standin.recorded.${name}
    COMMAND bash -o pipefail -c [["$0" | diff "$1" -]]
      $<TARGET_FILE:recorded_${name}> ${CMAKE_CURRENT_SOURCE_DIR}/${name}.txt)
  set_tests_properties(standin.recorded.${name} PROPERTIES
    LABELS cuda-standin TIMEOUT 300 ENVIRONMENT STANDIN_SCHEDULE=lazy)
endforeach()
# Its reference is too slow without optimisation.
set_source_files_properties(conv.cpp PROPERTIES COMPILE_OPTIONS -O1)
