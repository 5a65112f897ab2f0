target_sources(tensorlite_cluster PRIVATE
  agreement.cpp buckets.cpp channel.cpp gradient_sum.cpp group.cpp mesh.cpp multi_worker.cpp
  slices.cpp worker_team.cpp)
target_link_libraries(tensorlite_cluster PRIVATE gloo)
