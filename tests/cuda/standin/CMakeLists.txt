set(cuda_headers ${CUDAToolkit_INCLUDE_DIRS} ${TENSORLITE_CUDNN_DIR} ${TENSORLITE_NCCL_DIR})

# The runtime and the libraries.
add_library(standin OBJECT
  libraries/convolution.cpp
  libraries/cublas.cpp
  libraries/cublas_lt.cpp
  libraries/cudnn.cpp
  libraries/cudnn_graph.cpp
  libraries/library.cpp
  libraries/nccl.cpp
  libraries/nvrtc.cpp
  libraries/product.cpp
  libraries/ranks.cpp
  runtime/allocation.cpp
  runtime/copies.cpp
  runtime/crashes.cpp
  runtime/describe.cpp
  runtime/graphs.cpp
  runtime/launch.cpp
  runtime/memory.cpp
  runtime/schedule.cpp
  runtime/state.cpp
  runtime/streams.cpp
  runtime/threads.cpp
)
target_compile_features(standin PUBLIC cxx_std_20)
target_compile_options(standin PRIVATE -O1)
set_source_files_properties(libraries/library.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_include_directories(standin PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_include_directories(standin SYSTEM PUBLIC ${cuda_headers})
target_link_libraries(standin PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
# The back end finds the libraries' functions by name.
target_link_options(standin INTERFACE
  LINKER:-T,${CMAKE_CURRENT_SOURCE_DIR}/shared.ld
  LINKER:--export-dynamic-symbol=cublas*,--export-dynamic-symbol=cudnn*,--export-dynamic-symbol=nccl*
  LINKER:--export-dynamic-symbol=nvrtc*
  # And generated kernels find the runtime.
  LINKER:--export-dynamic-symbol=standin_meet_*,--export-dynamic-symbol=*host_dynamic_shared_memory*
  LINKER:--export-dynamic-symbol=*Idx,--export-dynamic-symbol=*Dim)
set_source_files_properties(libraries/nvrtc.cpp PROPERTIES COMPILE_DEFINITIONS
  "STANDIN_COMPILER=\"${CMAKE_CXX_COMPILER}\";STANDIN_KERNEL_CACHE=\"${PROJECT_BINARY_DIR}/standin-kernels\";STANDIN_BUILT_INS=\"${CMAKE_CURRENT_SOURCE_DIR}/include/generated.h\"")
tensorlite_warnings(standin)

# standin_add_kernels(NAME SOURCE...): an object library of .cu files, compiled for the host.
function(standin_add_kernels name)
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include)
  add_library(${name} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_include_directories(${name} SYSTEM BEFORE PRIVATE ${folder})
  target_link_libraries(${name} PRIVATE standin)
  target_compile_options(${name} PRIVATE -include ${folder}/device.h
    -O1 -fdata-sections -fno-strict-aliasing -fno-math-errno -Wno-unknown-pragmas
    -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error)  # A GPU allows neither.
endfunction()

# The back end's kernels. Linked ahead of the library, they take the place of nvcc's objects.
get_target_property(kernels tensorlite_core SOURCES)
list(FILTER kernels INCLUDE REGEX "\\.cu$")
standin_add_kernels(standin_kernels ${kernels} linked.cpp)
target_include_directories(standin_kernels PRIVATE
  $<TARGET_PROPERTY:tensorlite_core,INCLUDE_DIRECTORIES>)

# tensorlite_link_standin(TARGET): the program runs the CUDA back end on the stand-in.
function(tensorlite_link_standin target)
  target_link_libraries(${target} PRIVATE standin standin_kernels tensorlite::tensorlite)
endfunction()

standin_add_kernels(standin_test_objects standin_test.cu)
target_compile_options(standin_test_objects PRIVATE -O0)
add_executable(standin_tests)
target_link_libraries(standin_tests PRIVATE standin_test_objects standin GTest::gmock_main)
gtest_discover_tests(standin_tests
  TEST_PREFIX standin. DISCOVERY_MODE PRE_TEST PROPERTIES LABELS cuda-standin TIMEOUT 300)
