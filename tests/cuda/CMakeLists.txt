# The stand-in takes the place of objects in a static library, and switches stacks by hand.
if(NOT TENSORLITE_WITH_CUDA OR BUILD_SHARED_LIBS OR NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME standin.absent COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: the CUDA tests need a static build with CUDA on x86-64.")
  set_tests_properties(standin.absent PROPERTIES
    LABELS cuda-standin SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()
add_subdirectory(standin)
include(programs.cmake)
add_subdirectory(recorded)
tensorlite_add_standin_tests(mutation mutation_test.cpp)
add_subdirectory(step)
add_subdirectory(kernels)
add_subdirectory(generated)
add_subdirectory(layers)
add_subdirectory(faults)
