target_sources(tensorlite_local PRIVATE
  accumulator.cpp
  gradients.cpp
  optimizer.cpp
  optimizer_saving.cpp
  optimizer_updates.cpp
  rules.cpp
)
