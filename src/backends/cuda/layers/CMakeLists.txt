target_sources(tensorlite_core PRIVATE
  attention_graph.cpp
  cells.cu
  convolution.cpp
  ctc.cu
  dnn.cpp
  dnn_attention.cpp
  dnn_graph.cpp
  layers.cpp
  recurrence.cpp
  windows.cu
)
