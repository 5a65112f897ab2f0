target_sources(tensorlite_local PRIVATE parquet_rows.cpp parquet_writer.cpp)
if(NOT TENSORLITE_WITH_PARQUET)
  target_sources(tensorlite_local PRIVATE no_module.cpp)
  return()
endif()

# module.h says why it is a module.
add_library(tensorlite_parquet MODULE module/entry.cpp module/reading.cpp module/writing.cpp)
set_target_properties(tensorlite_parquet PROPERTIES
  OUTPUT_NAME tensorlite_parquet-${PROJECT_VERSION}
  CXX_VISIBILITY_PRESET hidden)
target_compile_features(tensorlite_parquet PRIVATE cxx_std_20)
target_include_directories(tensorlite_parquet PRIVATE ${PROJECT_SOURCE_DIR}/src)
if(TENSORLITE_PYARROW_DIR)
  target_include_directories(tensorlite_parquet SYSTEM PRIVATE ${TENSORLITE_PYARROW_DIR}/include)
endif()
target_link_libraries(tensorlite_parquet PRIVATE ${parquet_libraries})
tensorlite_warnings(tensorlite_parquet)

target_sources(tensorlite_local PRIVATE load_module.cpp)
set_source_files_properties(load_module.cpp TARGET_DIRECTORY tensorlite_local PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_PARQUET_MODULE="$<TARGET_FILE_NAME:tensorlite_parquet>")
target_link_libraries(tensorlite_local PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(tensorlite_local tensorlite_parquet)

# The module is found by the run path of the file that holds the library's code.
set(built $<TARGET_FILE_DIR:tensorlite_parquet>)
if(BUILD_SHARED_LIBS)
  set_property(TARGET tensorlite_local APPEND PROPERTY BUILD_RPATH ${built})
else()
  # The command has a BUILD_RPATH instead, which installing it replaces.
  set(is_command $<STREQUAL:$<TARGET_PROPERTY:NAME>,tensorlite_cli>)
  cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_LIBDIR BASE_DIRECTORY $<INSTALL_PREFIX>
    OUTPUT_VARIABLE installed)
  target_link_options(tensorlite_local INTERFACE
    "$<BUILD_INTERFACE:$<$<NOT:${is_command}>:LINKER:-rpath,${built}>>"
    "$<INSTALL_INTERFACE:LINKER:-rpath,${installed}/tensorlite>")
endif()
