tensorlite_add_library(cluster)
target_link_libraries(tensorlite_cluster PUBLIC tensorlite_core)
target_sources(tensorlite_cluster PRIVATE compression.cpp)
add_subdirectory(../control control)
add_subdirectory(workers)
add_subdirectory(../server server)

add_library(tensorlite_anchor OBJECT anchor.cpp)
add_library(tensorlite::anchor ALIAS tensorlite_anchor)
set_target_properties(tensorlite_anchor PROPERTIES EXPORT_NAME anchor POSITION_INDEPENDENT_CODE ON)
target_include_directories(tensorlite_anchor PRIVATE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_features(tensorlite_anchor PRIVATE cxx_std_20)
add_dependencies(tensorlite_cluster tensorlite_anchor)
