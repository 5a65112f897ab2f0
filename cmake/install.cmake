include(CMakePackageConfigHelpers)

# The component `command` is what the command needs to run. A wheel takes only that.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tensorlite)

set_target_properties(tensorlite_local PROPERTIES INSTALL_RPATH $ORIGIN)
install(TARGETS tensorlite_core tensorlite_local tensorlite_all EXPORT tensorlite-targets)
if(TENSORLITE_WITH_CLUSTER)
  set_target_properties(tensorlite_cluster PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tensorlite_cluster tensorlite_anchor EXPORT tensorlite-targets
    OBJECTS DESTINATION ${package_dir})
endif()
if(TENSORLITE_WITH_PARQUET)
  set(module_dir ${CMAKE_INSTALL_LIBDIR}/tensorlite)
  set_property(TARGET tensorlite_local APPEND PROPERTY INSTALL_RPATH $ORIGIN/tensorlite)
  if(TENSORLITE_PYARROW_DIR)
    # With its libraries beside the module, an installation needs no Python package.
    set_target_properties(tensorlite_parquet PROPERTIES INSTALL_RPATH $ORIGIN)
    file(GLOB notices ${TENSORLITE_PYARROW_DIR}-*.dist-info/licenses/*.txt)
    install(FILES ${parquet_libraries} ${notices} DESTINATION ${module_dir} COMPONENT command)
  else()
    set_target_properties(tensorlite_parquet PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  install(TARGETS tensorlite_parquet LIBRARY DESTINATION ${module_dir} COMPONENT command)
endif()
install(DIRECTORY include/tensorlite TYPE INCLUDE)
install(EXPORT tensorlite-targets NAMESPACE tensorlite:: DESTINATION ${package_dir})
install(FILES LICENSE TYPE DOC)
if(TENSORLITE_WITH_CUDA AND NOT BUILD_SHARED_LIBS)
  # With the runtime beside the library, an application needs no CUDA toolkit.
  file(REAL_PATH ${TENSORLITE_CUDART_LIBRARY} cudart)
  install(FILES ${cudart} DESTINATION ${package_dir} RENAME libcudart_static.a)
endif()

if(TARGET tensorlite_cli)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(tensorlite_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
  elseif(TENSORLITE_WITH_PARQUET)
    set_target_properties(tensorlite_cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}/tensorlite")
  endif()
  install(TARGETS tensorlite_cli COMPONENT command)
endif()

configure_package_config_file(cmake/tensorlite-config.cmake.in tensorlite-config.cmake
  INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO)
# Source that compiled against one release compiles against every later one.
write_basic_package_version_file(tensorlite-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/tensorlite-config.cmake
  ${PROJECT_BINARY_DIR}/tensorlite-config-version.cmake
  cmake/tensorlite-cluster.cmake
  DESTINATION ${package_dir})
