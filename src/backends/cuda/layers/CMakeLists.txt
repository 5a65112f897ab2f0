target_sources(tensorlite_core PRIVATE
  cells.cu
  convolution.cpp
  ctc.cu
  dnn.cpp
  layers.cpp
  recurrence.cpp
  windows.cu
)
