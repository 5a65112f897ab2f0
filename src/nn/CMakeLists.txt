target_sources(tensorlite_core PRIVATE
  activations.cpp
  attention.cpp
  convolution.cpp
  ctc.cpp
  layers.cpp
  lengths.cpp
  losses.cpp
  mode.cpp
  module.cpp
  normalization.cpp
  pooling.cpp
  recurrent.cpp
  rotary.cpp
  sequential.cpp
  transformer.cpp
)
