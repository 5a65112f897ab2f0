target_sources(tensorlite_core PRIVATE
  attention.cpp
  copies.cpp
  disk_cache.cpp
  filter_gradient.cpp
  generated_kernel.cpp
  nvrtc.cpp
  row_program.cpp
  row_source.cpp
  source.cpp
)

# The headers that generated kernels include go into the library as text.
set(headers "")
foreach(name
    backends/cuda/elements.cuh
    backends/cuda/fault.h
    backends/cuda/generated/attention.cuh
    backends/cuda/generated/attention_task.h
    backends/cuda/generated/filter_gradient.cuh
    backends/cuda/generated/prelude.cuh
    backends/cuda/generated/standard.cuh
    backends/cuda/intrinsics.cuh
    backends/cuda/kernels/random.cuh
    backends/cuda/step/mail.cuh
    backends/cuda/step/mail.h
    backends/cuda/step/tiles.cuh
    core/ops/elementwise.def
    core/ops/op_list.h
    core/ops/scalar_math.h
    core/ops/structured.def
    core/random_bits.h)
  set(path ${PROJECT_SOURCE_DIR}/src/${name})
  file(READ ${path} text)
  string(APPEND headers "{\"${name}\", R\"header(${text})header\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT embedded_headers.inc CONTENT "@headers@" @ONLY)
set_source_files_properties(nvrtc.cpp TARGET_DIRECTORY tensorlite_core
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
