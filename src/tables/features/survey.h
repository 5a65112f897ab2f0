#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "tables/table_data.h"

namespace tensorlite::detail {

/// What features are fitted on: a table's rows, or a sample of them, and those facts about all the
/// rows that a sample would miss.
class Survey {
 public:
  struct Range {
    double minimum = std::numeric_limits<double>::infinity();
    double maximum = -std::numeric_limits<double>::infinity();
    bool has_missing = false;
    FoundCells too_large{};  ///< They count as missing.
  };
  struct Counts {
    Dictionary texts{};  ///< With "" for missing.
    std::vector<std::int64_t> rows{};
    bool lacks_rare_ones = false;
  };
  /// The columns that are needed as numbers, and as text.
  struct Wanted {
    std::vector<std::string> numbers{};
    std::vector<std::string> texts{};
    std::vector<std::string> free_texts{};  ///< Of which only the sample is read.
  };

  /// Reads `parts` once. Beyond `most_texts` distinct texts in all, it forgets the rarest.
  Survey(const Table& sample, const EachPart& parts, const Wanted& wanted, std::int64_t most_texts);

  [[nodiscard]] const Table& sample() const { return sample_; }
  [[nodiscard]] std::int64_t rows() const { return rows_; }
  [[nodiscard]] const Range& range(const std::string& name) const { return ranges_.at(name); }
  [[nodiscard]] const Counts& counts(const std::string& name) const { return counts_.at(name); }

 private:
  void keep_within(std::int64_t most_texts);

  Table sample_;
  std::int64_t rows_ = 0;
  std::map<std::string, Range> ranges_;
  std::map<std::string, Counts> counts_;
};

}  // namespace tensorlite::detail
