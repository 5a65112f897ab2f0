target_sources(tensorlite_local PRIVATE
  cells.cu
  convolution.cpp
  ctc.cu
  dnn.cpp
  layers.cpp
  recurrence.cpp
  windows.cu
)
