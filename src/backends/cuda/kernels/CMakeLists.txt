target_sources(tensorlite_core PRIVATE
  blas.cpp
  gemm.cpp
  kernel.cpp
  lines.cpp
  lines.cu
  movement.cpp
  movement.cu
  pointwise.cpp
  pointwise.cu
  sequence.cpp
  sort.cu
)
# Denormal numbers count as zero, as they do on the CPU.
target_compile_options(tensorlite_core PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--ftz=true>)
