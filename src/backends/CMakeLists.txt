target_sources(tensorlite_core PRIVATE
  backends.cpp
  cpu/executable.cpp
  cpu/isa.cpp
  cpu/kernel_spec.cpp
  cpu/kernels/attention.cpp
  cpu/kernels/attention_mask.cpp
  cpu/kernels/by_blocks.cpp
  cpu/kernels/convolution.cpp
  cpu/kernels/copy.cpp
  cpu/kernels/ctc.cpp
  cpu/kernels/host.cpp
  cpu/kernels/indexed_float64.cpp
  cpu/kernels/indexing.cpp
  cpu/kernels/join.cpp
  cpu/kernels/kernel.cpp
  cpu/kernels/loops.cpp
  cpu/kernels/multiplier.cpp
  cpu/kernels/narrow_product.cpp
  cpu/kernels/pointwise.cpp
  cpu/kernels/pooling.cpp
  cpu/kernels/product.cpp
  cpu/kernels/random.cpp
  cpu/kernels/recurrence.cpp
  cpu/kernels/reduction.cpp
  cpu/kernels/row_plan.cpp
  cpu/kernels/row_product.cpp
  cpu/kernels/row_program.cpp
  cpu/kernels/scan.cpp
  cpu/kernels/skipping_convolution.cpp
  cpu/kernels/staged.cpp
  cpu/kernels/weight_gradient.cpp
  cpu/meeting.cpp
  cpu/memory_map.cpp
  cpu/merged_rows.cpp
  cpu/packed_weights.cpp
  cpu/parts.cpp
  cpu/simd/dense.cpp
  cpu/simd/doubles.cpp
  cpu/simd/elementwise.cpp
  cpu/simd/indexed.cpp
  cpu/simd/low_rank.cpp
  cpu/simd/masked.cpp
  cpu/simd/max_pool.cpp
  cpu/simd/peak.cpp
  cpu/simd/reduce.cpp
  cpu/simd/rows.cpp
  cpu/simd/scores.cpp
  cpu/simd/sparse.cpp
  cpu/simd/update.cpp
  cpu/steps.cpp
  cpu/thread_pool.cpp
  cpu/tiling.cpp
  cpu/updater.cpp
)

# GCC then interleaves the vectors of a long formula, which is faster than one after the other.
# Clang's tools refuse these flags.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT TENSORLITE_FOR_CLANG_TOOLS)
  set_source_files_properties(cpu/simd/elementwise.cpp cpu/simd/scores.cpp
    TARGET_DIRECTORY tensorlite_core PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()
tensorlite_use_headers(tensorlite_core hwy/highway.h libhwy-dev)
if(TENSORLITE_ONLY_ISA)
  if(NOT TENSORLITE_ONLY_ISA MATCHES "^avx(2|512)$" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    message(FATAL_ERROR "TENSORLITE_ONLY_ISA is '${TENSORLITE_ONLY_ISA}'. Give avx2 or avx512, and only on x86-64.")
  endif()
  get_target_property(kernels tensorlite_core SOURCES)
  list(FILTER kernels INCLUDE REGEX "/cpu/(simd/|isa.cpp)")
  string(TOUPPER TENSORLITE_ONLY_${TENSORLITE_ONLY_ISA} definition)
  set_source_files_properties(${kernels} TARGET_DIRECTORY tensorlite_core PROPERTIES
    COMPILE_DEFINITIONS ${definition})
endif()

# Only its headers are needed here. The library is loaded if bfloat16 is asked for.
find_path(TENSORLITE_DNNL_DIR dnnl.h)
mark_as_advanced(TENSORLITE_DNNL_DIR)
if(TENSORLITE_DNNL_DIR)
  target_sources(tensorlite_core PRIVATE cpu/onednn.cpp)
  target_include_directories(tensorlite_core SYSTEM PRIVATE ${TENSORLITE_DNNL_DIR})
  target_link_libraries(tensorlite_core PRIVATE ${CMAKE_DL_LIBS})
else()
  target_sources(tensorlite_core PRIVATE cpu/no_onednn.cpp)
endif()

if(TENSORLITE_WITH_CUDA)
  add_subdirectory(cuda)
else()
  target_sources(tensorlite_core PRIVATE cuda/absent.cpp)
endif()
