#include <cstdlib>
#include <string>

#include "cuda/step/support.h"
#include "train/replay_settings.h"

namespace tensorlite::test {

std::vector<Setting> replay_settings() {
  return {{"eager", true, {"cuda:0"}},
          {"replayed", false, {"cuda:0"}},
          {"replicas", false, gpu_replicas(3)}};
}

/// Few, as each has some twenty kernels to compile. scripts/soak-kernels asks for more.
unsigned random_program_count() {
  const char* const count = std::getenv("TENSORLITE_RANDOM_PROGRAMS");
  return count != nullptr ? std::stoul(count) : 20;
}

}  // namespace tensorlite::test
