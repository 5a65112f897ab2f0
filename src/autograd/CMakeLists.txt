target_sources(tensorlite_core PRIVATE
  autograd.cpp
  custom_op.cpp
  engine.cpp
  gradcheck.cpp
  replay.cpp
  rules/elementwise.cpp
  rules/fused.cpp
  rules/layers.cpp
  rules/movement.cpp
  rules/products.cpp
  rules/reductions.cpp
  tape.cpp
)
