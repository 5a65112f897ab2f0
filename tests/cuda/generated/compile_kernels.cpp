// Gives each kernel in a cache's folder to the real NVRTC, for an old, a current and a new GPU.
//
//   compile_kernels FOLDER [--no-local-memory]

#include <tensorlite/core/error.h>

#include <atomic>
#include <filesystem>
#include <future>
#include <iostream>
#include <regex>
#include <string>
#include <vector>

#include "backends/cuda/generated/nvrtc.h"
#include "core/cores.h"
#include "support/files.h"

namespace {

/// What is wrong with it, or nothing.
std::string check(const std::filesystem::path& file, int architecture, bool allows_local_memory) {
  try {
    const std::string log =
        tensorlite::detail::cuda::compile_kernel(tensorlite::test::read_file(file), architecture)
            .log;
    const bool uses_none =
        log.find(" 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads") !=
            std::string::npos &&
        !std::regex_search(log, std::regex("[1-9][0-9]* bytes (stack|spill|cumulative)"));
    return allows_local_memory || uses_none ? "" : log;
  } catch (const tensorlite::Error& error) {
    return error.what();
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "Name the folder of a kernel cache.\n";
    return 2;
  }
  std::vector<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    if (entry.path().extension() == ".cu") {
      files.push_back(entry.path());
    }
  }

  std::atomic<std::size_t> next = 0;
  std::atomic<int> failures = 0;
  std::vector<std::future<void>> threads(tensorlite::detail::available_cores());
  for (std::future<void>& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < files.size(); index = next++) {
        for (const int architecture : {75, 90, 100}) {
          if (const std::string fault = check(files[index], architecture, argc == 2);
              !fault.empty()) {
            std::cerr << files[index].string() + ", sm_" + std::to_string(architecture) + ": " +
                             fault + '\n';
            ++failures;
          }
        }
      }
    });
  }
  threads.clear();
  std::cout << files.size() << " kernels for sm_75, sm_90 and sm_100: " << failures << " failed.\n";
  return failures == 0 && !files.empty() ? 0 : 1;
}
