if(NOT TENSORLITE_WITH_ZLIB)
  return()
endif()
find_package(rapidcheck CONFIG REQUIRED)

add_library(parsers STATIC parsers.cpp ${PROJECT_SOURCE_DIR}/examples/images/idx.cpp)
target_include_directories(parsers PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_link_libraries(parsers PUBLIC tensorlite_test_support ZLIB::ZLIB)

tensorlite_add_tests(properties properties_test.cpp)
target_link_libraries(properties_tests PRIVATE parsers rapidcheck)

# It links only under the preset `fuzz`.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE parsers)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
