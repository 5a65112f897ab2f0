find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "TENSORLITE_BUILD_PYTHON is on, but ${Python_EXECUTABLE} has no nanobind. "
    "Install it with pip, or name another Python in Python_EXECUTABLE.")
endif()

# In the build folder, python/ is a whole package for PYTHONPATH.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tensorlite)
nanobind_add_module(tensorlite_python NB_SUPPRESS_WARNINGS
  bindings/estimators.cpp bindings/lock.cpp bindings/module.cpp)
target_link_libraries(tensorlite_python PRIVATE tensorlite::local)
target_compile_definitions(tensorlite_python PRIVATE TENSORLITE_VERSION="${PROJECT_VERSION}")
target_link_options(tensorlite_python PRIVATE
  LINKER:--exclude-libs,ALL  # Another extension may hold another version of the library.
  LINKER:-z,nodelete)
set_target_properties(tensorlite_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
tensorlite_warnings(tensorlite_python)

file(GLOB files CONFIGURE_DEPENDS tensorlite/*.py* tensorlite/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)

install(TARGETS tensorlite_python LIBRARY DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)
