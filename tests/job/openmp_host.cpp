// A program that links OpenMP, which under OMP_PROC_BIND pins its first thread before main. It
// exits with 0 if the library's threads still have all the cores that the process was given.

#include <sched.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/core/random.h>
#include <tensorlite/strategy/strategy.h>

#include <filesystem>
#include <iostream>

#include "core/cores.h"

extern "C" int omp_get_num_procs();

int main() {
  namespace tl = tensorlite;
  const int cores = tl::detail::cores_allowed(omp_get_num_procs(), tl::detail::cgroup_quota(""));
  const tl::Tensor x = tl::randn({1024, 1024});
  int widest = 0;
  // On a busy machine a product can end before a new thread has run at all.
  for (int tries = 0; tries < 200 && widest < std::min(cores, 2); ++tries) {
    static_cast<void>(tl::matmul(x, x));
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      cpu_set_t mask;
      sched_getaffinity(std::stoi(thread.path().filename()), sizeof mask, &mask);
      widest = std::max(widest, CPU_COUNT(&mask));
    }
  }
  std::cout << tl::OneDeviceStrategy().threads() << " threads on up to " << widest << " of "
            << cores << " cores\n";
  return tl::OneDeviceStrategy().threads() == cores && (cores == 1 || widest > 1) ? 0 : 1;
}
