// When kernels are compiled, how they are cached, and what a profiler is told.

#include <gmock/gmock.h>
#include <nvtx3/nvToolsExt.h>

#include "backends/cuda/generated/disk_cache.h"
#include "cuda/standin/standin.h"
#include "cuda/step/support.h"
#include "support/files.h"
#include "support/process.h"

namespace {

std::vector<std::string> ranges;

int attach_profiler(NvtxGetExportTableFunc_t table_for) {
  const auto* const callbacks =
      static_cast<const NvtxExportTableCallbacks*>(table_for(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(
      +[](nvtxDomainHandle_t, const nvtxEventAttributes_t* event) {
        ranges.emplace_back(event->message.ascii);
        return 0;
      });
  return 1;
}

/// NVTX's way for a profiler that is linked in.
const bool is_attached = (InitializeInjectionNvtx2_fnptr = attach_profiler) != nullptr;

}  // namespace

namespace tensorlite::test {
namespace {

namespace fs = std::filesystem;

class Compiling : public ::testing::Test {
 protected:
  Compiling() { setenv("TENSORLITE_KERNEL_CACHE", cache.path().c_str(), 1); }

  static std::int64_t compilations_for(std::int64_t width, std::int64_t rows) {
    const standin::Counters before = standin::counters();
    Trainer trainer(perceptron({3, width, 1}), squared_error, {.strategy = on_gpus(1)});
    EXPECT_GT(trainer.step({randn({rows, 3}), randn({rows, 1})}).loss.item(), 0);
    return (standin::counters() - before).compilations;
  }

  static bool a_new_process_compiles(std::int64_t count) {
    return run_in_child([count] { return compilations_for(11, 8) == count; }) == 0;
  }

  TempDir cache;
};

TEST_F(Compiling, IsDoneOnceForAllProcessesUnlessTheCacheIsDamaged) {
  EXPECT_TRUE(a_new_process_compiles(1));
  EXPECT_TRUE(a_new_process_compiles(0));
  for (const auto& damage : {+[](std::string& code) { code[code.size() / 2] ^= 1; },
                             +[](std::string& code) { code.resize(3); }}) {
    for (const fs::directory_entry& file : fs::directory_iterator(cache.path())) {
      std::string code = read_file(file.path());
      damage(code);
      write_file(file.path(), code);
    }
    EXPECT_TRUE(a_new_process_compiles(1));
    EXPECT_TRUE(a_new_process_compiles(0));
  }
}

TEST_F(Compiling, GoesOnWithoutACache) {
  for (const std::string& folder :
       {std::string(), (cache.write("file", "") / "kernels").string()}) {
    setenv("TENSORLITE_KERNEL_CACHE", folder.c_str(), 1);
    EXPECT_TRUE(a_new_process_compiles(1));
    EXPECT_TRUE(a_new_process_compiles(1));
  }
}

TEST_F(Compiling, KeepsTheCacheSmallAndLeavesOtherFiles) {
  cache.write("notes.code", "mine");
  for (int entry = 0; entry < 8200; ++entry) {
    cache.write(detail::cuda::digest_of(std::to_string(entry)) + ".code", "");
  }
  detail::cuda::prune_kernel_cache();
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.path()), {}), 4097);
  EXPECT_TRUE(fs::exists(cache / "notes.code"));
}

TEST_F(Compiling, IsNotRepeatedForOtherBatchesAndLengths) {
  EXPECT_EQ(compilations_for(13, 7), 1);
  EXPECT_EQ(compilations_for(13, 14), 0);

  const nn::Sequential net{nn::TransformerEncoderLayer(48, 2, {.dim_feedforward = 64}),
                           nn::Linear(48, 1)};
  Trainer trainer(net, squared_error, {.strategy = on_gpus(1)});
  const auto step = [&](std::int64_t length) {
    const standin::Counters before = standin::counters();
    EXPECT_GT(trainer.step({randn({4, length, 48}), randn({4, length, 1})}).loss.item(), 0);
    return (standin::counters() - before).compilations;
  };
  const std::int64_t at_first = step(20);
  EXPECT_GT(at_first, 6);
  EXPECT_LE(step(27), 2);  // Only what has the length among its strides.
}

TEST_F(Compiling, ShowsInAProfilerBesideStepsOpsAndWaits) {
  EXPECT_EQ(compilations_for(17, 4), 1);
  EXPECT_EQ(sum(ones({3}, float32, "cuda:0")).item(), 3);
  EXPECT_THAT(ranges,
              ::testing::IsSupersetOf({"step", "capture", "compile kernels", "sum", "wait"}));
}

}  // namespace
}  // namespace tensorlite::test
