#pragma once

#include <tensorlite/data/csv.h>
#include <tensorlite/data/table.h>

#include <cmath>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tables/cells/cell_reader.h"
#include "tables/features/feature_fit.h"
#include "tables/features/vocabulary.h"

namespace tensorlite::detail {

/// What a network gets for a scaled number.
[[nodiscard]] inline float softly_clipped(float z) { return z / std::sqrt(1 + z * z * (1.0F / 9)); }

/// A linear model may follow a number some way beyond the training range, but not a wild one.
[[nodiscard]] inline std::pair<double, double> followed_range(const FittedFeature& fitted) {
  const double reach = 3 * (fitted.maximum - fitted.minimum);
  return {fitted.minimum - reach, fitted.maximum + reach};
}
inline constexpr double largest_scaled = 1e9;

/// A column that features read. It is categorical if any takes it as text, from which numbers can
/// still be had.
struct InputColumn {
  std::string name;
  ColumnKind kind;
  CellReader reader;
};

/// One number for each row that stands for a run of a network's inputs.
struct Slot {
  enum class Kind : std::uint8_t {
    number,    ///< Scaled but not yet clipped.
    category,  ///< Which of `width` inputs is 1, or -1 for none.
    embedded,  ///< The same, as a row of an embedding.
    bins,      ///< How many of `width` bins have been passed, with a fraction.
    exposure,  ///< As it is. This and the next stand for no input, and have no width.
    lateness   ///< By how much a time was moved back, in the widths of its training range.
  };

  Kind kind = Kind::number;
  std::int64_t width = 1;
  std::int64_t embedding_width = 0;
  std::size_t feature = 0;
  bool is_missing_flag = false;
  std::int64_t other = -1;  ///< The category of a missing number or an unlisted text.
  std::int64_t score = 0;   ///< Which of a free text's.
  /// For bins: row k holds the centred inputs of a number at the left edge of bin k.
  std::vector<float> patterns{};

  [[nodiscard]] bool is_input() const { return kind <= Kind::bins; }
};

/// A table as its slots, row by row: a few numbers where a network's input has hundreds.
struct EncodedRows {
  std::int64_t rows = 0;
  std::int64_t slots = 0;
  std::vector<float> values{};

  [[nodiscard]] const float* row(std::int64_t index) const { return values.data() + index * slots; }
};

/// Turns tables into inputs with fitted features. Threads may share it.
class Encoder {
 public:
  /// `formats` says how training read the columns. Others are plain numbers or text.
  explicit Encoder(std::vector<FittedFeature> features = {},
                   const std::vector<ColumnFormat>& formats = {});

  [[nodiscard]] const std::vector<FittedFeature>& features() const { return features_; }
  /// In the order in which the features name them.
  [[nodiscard]] const std::vector<InputColumn>& columns() const { return columns_; }
  /// In the order of the inputs. Bins are the last of those, so that a network may go without them.
  [[nodiscard]] const std::vector<Slot>& slots() const { return slots_; }
  /// The number of inputs that `expand` writes for a row. It is at least 1.
  [[nodiscard]] std::int64_t width(bool with_bins) const { return with_bins ? width_ : unbinned_; }

  /// The position among `columns()` of the one that a feature reads, unless it is crossed.
  [[nodiscard]] std::size_t column_of(std::size_t feature) const {
    return lookups_[feature].column;
  }
  /// Whether a feature's vocabulary has the text.
  [[nodiscard]] bool lists(std::size_t feature, std::string_view text) const {
    return category(features_[feature].feature, lookups_[feature], text) >= 0;
  }

  /// The table's `columns()`, as training read them. Throws Error for a column that is absent or a
  /// cell that is not the number it should be, and so does `encode`.
  [[nodiscard]] Table inputs(const Table& table) const;
  [[nodiscard]] EncodedRows encode(const Table& table,
                                   Scoring scoring = Scoring::of_new_rows) const;
  /// The same for one row, with a cell for each of `columns()`. It does not allocate, but
  /// works in `row` and in `clocks`, which is as long.
  void encode(std::span<Cell> row, std::span<double> clocks, float* values) const;
  /// Has the `values` of one row stand for another time, for the column of a lateness slot.
  void set_time(const Slot& lateness, double time, float* values) const;
  /// Gives a free text's feature its weights.
  void adopt(std::size_t feature, std::shared_ptr<const TextModel> text) {
    features_[feature].text = std::move(text);
  }
  /// Whether each value is one that its slot can have.
  [[nodiscard]] bool could_give(const EncodedRows& encoded) const;
  /// Writes `rows` as [rows, width] `inputs`, and each embedded slot's row numbers to its `ids`, if
  /// there are any.
  void expand(const EncodedRows& encoded, std::span<const std::int64_t> rows, bool with_bins,
              float* inputs, std::span<std::int64_t* const> ids) const;

 private:
  /// What a feature's categories are found with.
  struct Lookup {
    std::size_t column = 0;
    Vocabulary vocabulary;
    /// If training had nothing but the listed texts, another spelling of one is that one.
    bool takes_alike = false;
    bool joins_accents = true;
    std::vector<Lookup> parts{};
  };

  [[nodiscard]] static Lookup make_lookup(const Feature& feature, bool joins_accents,
                                          Dictionary& names);
  void add_columns(const Dictionary& names, const std::vector<ColumnFormat>& formats);
  void add_slots(std::size_t index);
  [[nodiscard]] std::vector<float> encode_slot(const Table& table, const Slot& slot) const;
  void encode_text(const Table& table, std::size_t first_slot, Scoring scoring,
                   EncodedRows& encoded) const;
  /// These give -1 for a missing number or an unlisted text.
  [[nodiscard]] static std::int64_t category(const Feature& feature, const Lookup& lookup,
                                             std::string_view text);
  [[nodiscard]] std::int64_t category(const Feature& feature, const Lookup& lookup,
                                      std::span<const Cell> row,
                                      std::span<const double> clocks) const;
  [[nodiscard]] std::vector<std::int64_t> categories(const Feature& feature, const Lookup& lookup,
                                                     const Table& table) const;

  std::vector<FittedFeature> features_;
  std::vector<Lookup> lookups_;
  std::vector<InputColumn> columns_;
  std::vector<Slot> slots_;
  std::int64_t unbinned_ = 0;
  std::int64_t width_ = 0;
};

}  // namespace tensorlite::detail
