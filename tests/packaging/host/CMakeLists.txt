# Applications whose flags are not the library's.
cmake_minimum_required(VERSION 3.25)
project(tensorlite_host LANGUAGES CXX)

set(flags_before "${CMAKE_CXX_FLAGS}")
find_package(tensorlite CONFIG REQUIRED)
if(NOT CMAKE_CXX_FLAGS STREQUAL flags_before)
  message(FATAL_ERROR "tensorlite changed CMAKE_CXX_FLAGS to ${CMAKE_CXX_FLAGS}")
endif()
foreach(target tensorlite::tensorlite tensorlite::local)
  foreach(kind COMPILE_OPTIONS COMPILE_DEFINITIONS LINK_OPTIONS)
    get_target_property(exported ${target} INTERFACE_${kind})
    list(FILTER exported EXCLUDE REGEX "^LINKER:-rpath,")  # Where the Parquet module lies.
    if(exported)
      message(FATAL_ERROR "${target} exports the ${kind} ${exported}")
    endif()
  endforeach()
endforeach()

function(add_host name source)
  add_executable(${name} ${source})
  target_compile_options(${name} PRIVATE -fsanitize=address ${ARGN})
  target_link_options(${name} PRIVATE -fsanitize=address)
  target_link_libraries(${name} PRIVATE tensorlite::local)
endfunction()

# Unoptimised code defines every inline function that it uses, and the linker prefers those to the
# library's own. With -march=native, Eigen's also align and allocate differently.
add_host(native own_eigen.cpp -O0 -march=native)
add_host(unoptimised own_eigen.cpp -O0)
add_host(around_main around_main.cpp)
