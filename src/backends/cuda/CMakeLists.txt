target_sources(tensorlite_core PRIVATE
  backend.cpp
  copies.cpp
  gpu.cpp
  host_op.cpp
  interop.cpp
  library.cpp
  monitor.cpp
)
add_subdirectory(generated)
add_subdirectory(kernels)
add_subdirectory(layers)
add_subdirectory(step)

# Only the runtime is linked. It is static, and looks for the driver when it is first called.
target_include_directories(tensorlite_core SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} ${TENSORLITE_CUDNN_DIR} ${TENSORLITE_NCCL_DIR})
target_link_libraries(tensorlite_core PRIVATE tensorlite::cudart)
set_target_properties(tensorlite_core PROPERTIES
  CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY None)
target_compile_options(tensorlite_core PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr -Xcompiler=-Wall,-Wextra -Xfatbin=-compress-all>)
