#include "core/cores.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "support/files.h"

namespace tensorlite::test {
namespace {

using detail::cgroup_quota;
using detail::cores_allowed;

class Cgroup : public ::testing::Test {
 protected:
  void put(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root_ / path).parent_path());
    root_.write(path, text);
  }
  [[nodiscard]] int cores_of_64() const { return cores_allowed(64, cgroup_quota(root_.path())); }
  [[nodiscard]] std::int64_t memory() const { return detail::available_memory(root_.path()); }

 private:
  TempDir root_;
};

TEST_F(Cgroup, Version2QuotaLimitsTheCores) {
  put("proc/self/cgroup", "0::/service\n");
  put("sys/fs/cgroup/service/cpu.max", "150000 100000\n");
  EXPECT_EQ(cores_of_64(), 2);
}

TEST_F(Cgroup, Version1QuotaLimitsTheCores) {
  put("proc/self/cgroup", "4:cpuset:/other\n3:cpu,cpuacct:/service\n");
  put("sys/fs/cgroup/cpu,cpuacct/service/cpu.cfs_quota_us", "150000\n");
  put("sys/fs/cgroup/cpu,cpuacct/service/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores_of_64(), 2);
}

TEST_F(Cgroup, TheTightestParentWins) {
  put("proc/self/cgroup", "0::/slice/pod/service\n");
  put("sys/fs/cgroup/slice/pod/service/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/slice/pod/cpu.max", "800000 100000\n");
  put("sys/fs/cgroup/slice/cpu.max", "150000 100000\n");
  EXPECT_EQ(cores_of_64(), 2);
}

TEST_F(Cgroup, AContainerSeesItsGroupAtTheTopOfTheMount) {
  put("proc/self/cgroup", "3:cpu:/docker/0123\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "20000\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cores_of_64(), 1);
}

TEST_F(Cgroup, LimitsTheMemoryInEitherVersion) {
  put("proc/self/cgroup", "0::/pod/service\n");
  put("sys/fs/cgroup/pod/service/memory.max", "max\n");
  EXPECT_GT(memory(), 1 << 28);
  put("sys/fs/cgroup/pod/memory.max", "5000\n");
  EXPECT_EQ(memory(), 5000);
  put("proc/self/cgroup", "5:memory:/service\n");
  put("sys/fs/cgroup/memory/service/memory.limit_in_bytes", "4000\n");
  EXPECT_EQ(memory(), 4000);
}

TEST_F(Cgroup, WithoutAQuotaTheMaskDecides) {
  EXPECT_EQ(cores_of_64(), 64);
  put("proc/self/cgroup", "3:cpu:/\n0::/\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  put("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  put("sys/fs/cgroup/cpu.max", "12800000 100000\n");
  EXPECT_EQ(cores_of_64(), 64);
}

}  // namespace
}  // namespace tensorlite::test
