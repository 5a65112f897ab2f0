add_executable(compile_kernels compile_kernels.cpp)
target_link_libraries(compile_kernels PRIVATE tensorlite_test_support)
target_precompile_headers(compile_kernels REUSE_FROM tensorlite_test_support)

# scripts/soak-kernels does the same for every kernel of the tests.
if(TARGET train_step)
  set(compile ${CMAKE_CURRENT_SOURCE_DIR}/compile-workloads $<TARGET_FILE_DIR:compile_kernels>)
  add_test(NAME nvrtc.keeps_small_models_in_registers
    COMMAND ${compile} --no-local-memory -- mlp-small resmlp-small gpt-small)
  add_test(NAME nvrtc.compiles_the_other_kinds_of_kernel
    COMMAND ${compile} -- cnn::2 gpt:70-64-1-1-40:2,bfloat16)
  set_tests_properties(nvrtc.keeps_small_models_in_registers nvrtc.compiles_the_other_kinds_of_kernel
    PROPERTIES LABELS cuda-standin TIMEOUT 600)
endif()
