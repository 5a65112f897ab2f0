set(sources
  bind.cpp
  export.cpp
  file.cpp
  flatten.cpp
  graph.cpp
  idioms.cpp
  interpreter.cpp
  model.cpp
  operators/attention.cpp
  operators/elementwise.cpp
  operators/images.cpp
  operators/indexing.cpp
  operators/layers.cpp
  operators/operator.cpp
  operators/recurrent.cpp
  operators/reductions.cpp
  operators/shapes.cpp
  recordings.cpp
  roles.cpp
  schema.cpp
  stored_tensors.cpp
  translation.cpp
)
target_sources(tensorlite_core PRIVATE ${sources})
# They only call the ops, so optimising them further would add to the build and to no speed.
set_source_files_properties(${sources} TARGET_DIRECTORY tensorlite_core
  PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O1>)
