target_sources(tensorlite_cluster PRIVATE
  agreement.cpp
  buckets.cpp
  channel.cpp
  control.cpp
  gradient_sum.cpp
  group.cpp
  hub.cpp
  link.cpp
  mesh.cpp
  multi_worker.cpp
  slices.cpp
  worker_team.cpp
)
target_link_libraries(tensorlite_cluster PRIVATE gloo)
set_source_files_properties(group.cpp TARGET_DIRECTORY tensorlite_cluster PROPERTIES
  COMPILE_DEFINITIONS TENSORLITE_VERSION="${PROJECT_VERSION}")
