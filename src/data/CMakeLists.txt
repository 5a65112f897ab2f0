target_sources(tensorlite_core PRIVATE
  batch_origin.cpp
  dataset.cpp
  dataset_files.cpp
  dataset_pipeline.cpp
  dataset_stream.cpp
  prefetch.cpp
  prefetch_policy.cpp
  sequences.cpp
)
