function(tensorlite_warnings target)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra>)
endfunction()

# Gives `target` the folder of a header-only dependency, and its users nothing of it.
function(tensorlite_use_headers target header debian_package)
  string(MAKE_C_IDENTIFIER "TENSORLITE_DIR_OF_${header}" folder)
  find_path(${folder} ${header})
  mark_as_advanced(${folder})
  if(NOT ${folder})
    message(FATAL_ERROR "${header} was not found. Install it (${debian_package} on Debian and "
      "Ubuntu), or add its prefix to CMAKE_PREFIX_PATH.")
  endif()
  target_include_directories(${target} SYSTEM PRIVATE ${${folder}})
endfunction()

# Compiles each folder's C++ files as one, so that their headers are read and their templates made
# once, which shortens a first build. Names that are private to a file must then differ within
# its folder. CMake leaves out the files that have options of their own.
function(tensorlite_join_sources target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  get_target_property(home ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(FILTER sources EXCLUDE REGEX "/cpu/simd/")  # Each includes itself once per instruction set.
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${home} NORMALIZE)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# tensorlite_add_library(NAME): tensorlite_NAME, static or shared as BUILD_SHARED_LIBS says.
function(tensorlite_add_library name)
  set(target tensorlite_${name})
  add_library(${target})
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    DEFINE_SYMBOL ""  # The same objects serve a static and a shared library.
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON
    VERSION ${PROJECT_VERSION}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
    PRIVATE ${PROJECT_SOURCE_DIR}/src)
  set(cxx_options
    -fno-fast-math  # A parent project's flags must not remove the checks for NaN.
    -ffp-contract=off  # A result must not depend on where the compiler chose to fuse.
    -fno-math-errno
    -fno-semantic-interposition  # Position-independent code may still inline its own functions.
    -ffunction-sections -fdata-sections)
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx_options}>"
    $<$<CONFIG:>:-O2>)  # A parent project without a build type still gets fast kernels.
  target_link_libraries(${target} PRIVATE Threads::Threads)
  if(BUILD_SHARED_LIBS)
    # Its threads may outlive a dlclose, so their code has to stay mapped.
    target_link_options(${target} PRIVATE LINKER:-z,nodelete)
  endif()
  if(TENSORLITE_UNITY_BUILD)
    cmake_language(EVAL CODE
      "cmake_language(DEFER DIRECTORY [[${PROJECT_SOURCE_DIR}]] CALL tensorlite_join_sources ${target})")
  endif()
  tensorlite_warnings(${target})
  tensorlite_use_headers(${target} fmt/core.h libfmt-dev)
endfunction()

# tensorlite_add_program(NAME SOURCE...): a program that sees the public headers alone.
function(tensorlite_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE tensorlite::tensorlite)
  tensorlite_warnings(${name})
endfunction()
