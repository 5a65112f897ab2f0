target_sources(tensorlite_local PRIVATE
  buffer_plan.cpp
  channels_last.cpp
  cost.cpp
  decompose.cpp
  fuse.cpp
  join_slices.cpp
  listing.cpp
  passes.cpp
  program.cpp
  recognise_attention.cpp
  recompute.cpp
  rewriter.cpp
  row_groups.cpp
  row_split.cpp
  shard.cpp
  timeline.cpp
)
