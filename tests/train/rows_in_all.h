#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <numeric>
#include <vector>

namespace tensorlite::test {

/// For `rows_per_replica`, where `auto` may have tried any number of replicas.
inline auto AreInAll(std::int64_t rows) {
  return ::testing::ResultOf(
      [](const std::vector<std::int64_t>& each) { return std::reduce(each.begin(), each.end()); },
      rows);
}

}  // namespace tensorlite::test
