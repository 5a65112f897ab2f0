#pragma once

#include <string>
#include <vector>

#include "tables/features/encoder.h"

namespace tensorlite::detail {

/// Finds, part by part, the cells that a model will take although training had none like them.
/// It refers to the encoder.
class InputCheck {
 public:
  explicit InputCheck(const Encoder& encoder);

  /// Throws Error where `Encoder::encode` does.
  void add(const Table& part);
  void conclude(const WarningCallback& warn) const;

 private:
  struct ColumnFacts {
    bool had_gaps = true;
    const FittedFeature* range = nullptr;
    std::vector<std::size_t> vocabularies{};  ///< Its features that list texts.

    std::int64_t empty = 0;
    FoundCells gaps{};  ///< Those of the empty cells that are not in empty rows.
    FoundCells too_large{};
    FoundCells far_out{};
    std::vector<FoundCells> unseen{};  ///< For each vocabulary.
  };

  [[nodiscard]] std::vector<bool> empty_rows(const Table& inputs) const;
  void add(const Table& inputs, const Column& column, const std::vector<bool>& is_empty_row,
           ColumnFacts& facts) const;
  [[nodiscard]] std::vector<std::string> warnings(std::size_t column) const;

  const Encoder& encoder_;
  std::vector<ColumnFacts> columns_;
  std::string source_;
  std::int64_t rows_ = 0;
  std::int64_t empty_rows_ = 0;
  std::string first_empty_row_;
};

/// For the parts of one table. It does nothing without `warn`.
void warn_of_inputs(const Encoder& encoder, const EachPart& parts, const WarningCallback& warn);

}  // namespace tensorlite::detail
