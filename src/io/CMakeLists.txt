target_sources(tensorlite_local PRIVATE
  checkpoint.cpp
  encodings.cpp
  event_writer.cpp
  files.cpp
  input.cpp
  npy.cpp
  onnx_graph.cpp
  outputs.cpp
  records.cpp
  run_lock.cpp
  safetensors.cpp
  safetensors_index.cpp
  scratch.cpp
  shards.cpp
  tfrecord.cpp
  utf8.cpp
)
tensorlite_use_headers(tensorlite_local xxhash.h libxxhash-dev)

if(TENSORLITE_WITH_ZLIB)
  target_sources(tensorlite_local PRIVATE gzip.cpp)
  target_link_libraries(tensorlite_local PRIVATE ZLIB::ZLIB)
else()
  target_sources(tensorlite_local PRIVATE no_gzip.cpp)
endif()
