target_sources(tensorlite_local PRIVATE
  optimizer.cpp
  optimizer_saving.cpp
  rules.cpp
)
