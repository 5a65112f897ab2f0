#pragma once

#include <tensorlite/data/batch.h>
#include <tensorlite/data/table.h>

#include <map>
#include <string>
#include <vector>

#include "tables/cells/dictionary.h"

namespace tensorlite::detail {

/// Turns tables into the tensors of Dataset::from_table.
class TableTensors {
 public:
  TableTensors(std::vector<std::vector<std::string>> columns, const Table& vocabulary);

  Batch operator()(const Table& table) const;

 private:
  [[nodiscard]] Tensor codes_of(const Column& column) const;

  std::vector<std::vector<std::string>> columns_;
  std::map<std::string, Dictionary> known_;
};

}  // namespace tensorlite::detail
