tensorlite_add_tests(data arrow_test.cpp cells_test.cpp csv_test.cpp stream_test.cpp
  surroundings_test.cpp table_test.cpp)
tensorlite_use_headers(data_tests nlohmann/json.hpp nlohmann-json3-dev)
if(TENSORLITE_WITH_ZLIB)
  target_sources(data_tests PRIVATE binary_files_test.cpp dialects_test.cpp)
  target_link_libraries(data_tests PRIVATE ZLIB::ZLIB)
endif()

if(NOT TENSORLITE_WITH_PARQUET)
  target_sources(data_tests PRIVATE no_parquet_test.cpp)
  return()
endif()
target_sources(data_tests PRIVATE parquet_test.cpp)
if(TARGET tensorlite_cli)
  add_test(NAME data.pyarrow COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/with-pyarrow
    ${CMAKE_CURRENT_SOURCE_DIR}/pyarrow_files.py $<TARGET_FILE:tensorlite_cli>)
  set_tests_properties(data.pyarrow PROPERTIES LABELS data SKIP_RETURN_CODE 77 TIMEOUT 600)
endif()
