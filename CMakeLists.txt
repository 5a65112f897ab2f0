cmake_minimum_required(VERSION 3.25)
project(tensorlite VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "An embeddable C++20 tensor and autograd library")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build" FORCE)
  endif()
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()
set(CMAKE_CXX_EXTENSIONS OFF)

include(GNUInstallDirs)
include(cmake/cuda.cmake)
include(cmake/helpers.cmake)
if(NOT DEFINED TENSORLITE_WITH_CLUSTER OR TENSORLITE_WITH_CLUSTER)
  include(cmake/tensorlite-cluster.cmake)
endif()
find_package(ZLIB QUIET)
if(NOT DEFINED TENSORLITE_WITH_PARQUET OR TENSORLITE_WITH_PARQUET)
  include(cmake/parquet.cmake)
endif()
string(COMPARE EQUAL "${parquet_problem}" "" parquet_found)

option(TENSORLITE_WITH_ZLIB "Read files that are packed with gzip" ${ZLIB_FOUND})
option(TENSORLITE_WITH_CLUSTER "Build the cluster strategies" ${TENSORLITE_CLUSTER_FOUND})
option(TENSORLITE_WITH_PARQUET "Read and write Parquet files" ${parquet_found})
option(TENSORLITE_BUILD_CLI "Build the tensorlite command" ${PROJECT_IS_TOP_LEVEL})
option(TENSORLITE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TENSORLITE_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TENSORLITE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TENSORLITE_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

if(TENSORLITE_WITH_CLUSTER AND NOT TENSORLITE_CLUSTER_FOUND)
  message(FATAL_ERROR "TENSORLITE_WITH_CLUSTER is on, but Gloo, gRPC or protobuf was not found. "
    "Install ${TENSORLITE_CLUSTER_PACKAGES}, or configure with -DTENSORLITE_WITH_CLUSTER=OFF.")
endif()
if(TENSORLITE_WITH_ZLIB AND NOT ZLIB_FOUND)
  message(FATAL_ERROR "TENSORLITE_WITH_ZLIB is on, but zlib was not found. Install zlib1g-dev, or "
    "configure with -DTENSORLITE_WITH_ZLIB=OFF.")
endif()
if(TENSORLITE_WITH_PARQUET AND NOT parquet_found)
  message(FATAL_ERROR "TENSORLITE_WITH_PARQUET is on, but ${parquet_problem}. Install pyarrow with "
    "pip and name its folder in TENSORLITE_PYARROW_DIR, as scripts/build does, or configure with "
    "-DTENSORLITE_WITH_PARQUET=OFF.")
endif()
find_package(Threads REQUIRED)
find_package(ICU 70 QUIET COMPONENTS i18n uc data)
if(NOT ICU_FOUND)
  message(FATAL_ERROR "ICU (70 or later) was not found. Install it (libicu-dev on Debian and "
    "Ubuntu), or add its prefix to CMAKE_PREFIX_PATH.")
endif()

# Tensors, modules and training in one process. Each layer adds its own sources.
tensorlite_add_library(core)
add_library(tensorlite::core ALIAS tensorlite_core)
tensorlite_use_headers(tensorlite_core nlohmann/json.hpp nlohmann-json3-dev)
target_link_libraries(tensorlite_core PRIVATE ICU::uc ICU::data)
foreach(layer core compiler backends autograd nn optim io data strategy train)
  add_subdirectory(src/${layer})
endforeach()

# With the tables and their estimators, that is everything but the cluster code.
tensorlite_add_library(local)
add_library(tensorlite::local ALIAS tensorlite_local)
target_link_libraries(tensorlite_local PUBLIC tensorlite_core)
add_subdirectory(src/tables)

# Every part that was built.
add_library(tensorlite_all INTERFACE)
add_library(tensorlite::tensorlite ALIAS tensorlite_all)
set_target_properties(tensorlite_all PROPERTIES EXPORT_NAME tensorlite)
target_link_libraries(tensorlite_all INTERFACE tensorlite_local)
if(TENSORLITE_WITH_CLUSTER)
  add_subdirectory(src/strategy/cluster)
  # An object file is always linked, and this one asks for the cluster strategies.
  target_link_libraries(tensorlite_all INTERFACE $<TARGET_OBJECTS:tensorlite::anchor> tensorlite_cluster)
endif()

foreach(part cli examples benchmarks)
  string(TOUPPER ${part} name)
  if(TENSORLITE_BUILD_${name} AND EXISTS ${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part})
  endif()
endforeach()
if(TENSORLITE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(TENSORLITE_INSTALL)
  include(cmake/install.cmake)
endif()
