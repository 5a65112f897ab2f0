target_sources(tensorlite_core PRIVATE
  arrangements.cpp
  compile.cpp
  job/address.cpp
  job/flags.cpp
  job/job.cpp
  job/ranks.cpp
  job/tf_config.cpp
  packing.cpp
  facts.cpp
  peers.cpp
  strategy.cpp
  team.cpp
  tuner.cpp
)
