tensorlite_add_tests(data cells_test.cpp csv_test.cpp stream_test.cpp surroundings_test.cpp
  table_test.cpp)
tensorlite_use_headers(data_tests nlohmann/json.hpp nlohmann-json3-dev)
if(TENSORLITE_WITH_ZLIB)
  target_sources(data_tests PRIVATE binary_files_test.cpp dialects_test.cpp)
  target_link_libraries(data_tests PRIVATE ZLIB::ZLIB)
endif()
