target_sources(tensorlite_core PRIVATE
  accumulator.cpp
  gradients.cpp
  optimizer.cpp
  optimizer_custom.cpp
  optimizer_saving.cpp
  optimizer_updates.cpp
  plateau.cpp
  rules.cpp
)
