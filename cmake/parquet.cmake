# Looks for libparquet: in the pyarrow package that TENSORLITE_PYARROW_DIR names, or else by its
# CMake package. It sets parquet_problem, which is empty if the library can be used, and
# parquet_libraries.

set(TENSORLITE_PYARROW_DIR "" CACHE PATH "A pyarrow package whose libparquet is to be used")
set(parquet_problem "")

if(TENSORLITE_PYARROW_DIR)
  file(GLOB parquet_libraries ${TENSORLITE_PYARROW_DIR}/libparquet.so.*
    ${TENSORLITE_PYARROW_DIR}/libarrow.so.*)
  list(LENGTH parquet_libraries count)
  if(NOT count EQUAL 2)
    set(parquet_problem "${TENSORLITE_PYARROW_DIR} does not hold libparquet and libarrow")
  endif()
  return()
endif()

find_package(Parquet CONFIG QUIET)
if(NOT TARGET Parquet::parquet_shared OR Parquet_VERSION VERSION_LESS 21)
  set(parquet_problem "no shared libparquet of version 21 or later was found")
  return()
endif()
set(parquet_libraries Parquet::parquet_shared)

# Two shared protobufs in one process call each other's functions.
if(TENSORLITE_CLUSTER_FOUND)
  get_target_property(arrow_file Arrow::arrow_shared LOCATION)
  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${arrow_file} OUTPUT_VARIABLE headers)
  string(REGEX MATCH "libprotobuf\\.so[.0-9]*" arrows_protobuf "${headers}")
  cmake_path(GET Protobuf_LIBRARY PARENT_PATH protobuf_folder)
  if(arrows_protobuf AND NOT EXISTS ${protobuf_folder}/${arrows_protobuf})
    set(parquet_problem "${arrow_file} links ${arrows_protobuf}, which is not gRPC's protobuf")
  endif()
endif()

# A module links even if its libraries need a newer C++ runtime, and then cannot be loaded.
try_compile(parquet_links SOURCE_FROM_CONTENT main.cpp "int main() {}" NO_CACHE
  LINK_OPTIONS LINKER:--no-as-needed LINK_LIBRARIES ${parquet_libraries})
if(NOT parquet_links AND NOT parquet_problem)
  set(parquet_problem "the libparquet of ${Parquet_DIR} does not link with this compiler's runtime")
endif()
if(parquet_problem)
  message(STATUS "libparquet is left out: ${parquet_problem}.")
endif()
