tensorlite_add_cuda_tests(generated attention_test.cpp interop_test.cpp rows_test.cpp)
tensorlite_use_headers(generated_standin_tests dlpack/dlpack.h libdlpack-dev)
tensorlite_add_standin_tests(compiling compiling_test.cpp)

add_executable(compile_kernels compile_kernels.cpp)
target_link_libraries(compile_kernels PRIVATE tensorlite_test_support)
target_precompile_headers(compile_kernels REUSE_FROM tensorlite_test_support)

# For scripts/soak-kernels.
add_executable(cudnn_engines cudnn_engines.cpp)
target_link_libraries(cudnn_engines PRIVATE tensorlite_test_options)
target_include_directories(cudnn_engines SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${TENSORLITE_CUDNN_DIR})
target_link_options(cudnn_engines PRIVATE LINKER:--export-dynamic-symbol=cudnnBackendSetAttribute)

# scripts/soak-kernels does the same for every kernel of the tests.
if(TARGET train_step)
  set(compile ${CMAKE_CURRENT_SOURCE_DIR}/compile-workloads $<TARGET_FILE_DIR:compile_kernels>)
  add_test(NAME nvrtc.keeps_small_models_in_registers
    COMMAND ${compile} --no-local-memory -- mlp-small resmlp-small gpt-small)
  add_test(NAME nvrtc.compiles_the_other_kinds_of_kernel
    COMMAND ${compile} -- cnn::2 gpt:70-64-1-1-40:2,bfloat16 mlp:20-80-64-3:77,bfloat16)
  set_tests_properties(nvrtc.keeps_small_models_in_registers nvrtc.compiles_the_other_kinds_of_kernel
    PROPERTIES LABELS cuda-standin TIMEOUT 600)
endif()

add_test(NAME nvrtc.is_named_when_it_is_missing
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/without-nvrtc $<TARGET_FILE:compile_kernels> ${CUDA_nvrtc_LIBRARY})
set_tests_properties(nvrtc.is_named_when_it_is_missing PROPERTIES LABELS cuda-standin SKIP_RETURN_CODE 77)
