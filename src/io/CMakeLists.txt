target_sources(tensorlite_core PRIVATE
  checkpoint.cpp
  event_writer.cpp
  files.cpp
  hash.cpp
  input.cpp
  npy.cpp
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
add_subdirectory(onnx)
tensorlite_use_headers(tensorlite_core protozero/pbf_reader.hpp libprotozero-dev)
tensorlite_use_headers(tensorlite_core xxhash.h libxxhash-dev)

if(TENSORLITE_WITH_ZLIB)
  target_sources(tensorlite_core PRIVATE gzip.cpp)
  target_link_libraries(tensorlite_core PRIVATE ZLIB::ZLIB)
else()
  target_sources(tensorlite_core PRIVATE no_gzip.cpp)
endif()
