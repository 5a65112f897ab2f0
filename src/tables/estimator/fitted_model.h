#pragma once

#include <tensorlite/train/estimator.h>

#include <span>
#include <vector>

#include "core/row_tree.h"
#include "tables/estimator/calibration.h"
#include "tables/estimator/network.h"
#include "tables/estimator/target.h"
#include "tables/features/encoder.h"
#include "tables/trees/forest.h"

namespace tensorlite::detail {

/// A weighted sum of the unclipped numbers and the categories. It leaves out the bins.
struct LinearModel {
  /// [linear_inputs, outputs]: the slots' inputs in order, and last the bias.
  std::vector<double> weights{};

  /// Adds its outputs for one encoded row to `sums`.
  void add_row(const Encoder& encoder, const float* row, std::span<double> sums) const;
  /// [rows, outputs].
  [[nodiscard]] std::vector<double> run(const Encoder& encoder, const EncodedRows& encoded,
                                        RowSpan rows) const;
};

[[nodiscard]] std::int64_t linear_inputs(const Encoder& encoder);

/// Calls `visit(input, value)` for each input of a LinearModel that may not be 0 in `row`.
template <class Visit>
void each_linear_input(const Encoder& encoder, const float* row, Visit visit) {
  std::int64_t offset = 0;
  for (const Slot& slot : encoder.slots()) {
    const float x = *row++;
    if (slot.kind >= Slot::Kind::bins) {
      break;
    }
    if (slot.kind == Slot::Kind::number) {
      visit(offset, x);
    } else if (x >= 0) {
      visit(offset + static_cast<std::int64_t>(x), 1.0F);
    }
    offset += slot.width;
  }
  visit(offset, 1.0F);
}

/// What is added to a regressor's answers for a time after the training rows'.
struct Trend {
  std::int64_t slot = 0;         ///< Of the lateness.
  std::vector<double> slopes{};  ///< By output, for each unit of it.
};

/// All that prediction needs. Its answer is the sum of each part's answer times the part's share.
struct FittedModel {
  struct Member {
    Network network;
    double share = 1;
  };

  DNNOptions options{};
  FittedTarget target{};
  Encoder encoder{};
  /// How training read the encoder's columns, the targets and the weights.
  std::vector<ColumnFormat> formats{};
  std::string encoding{};  ///< That was given for training's files.
  std::vector<Member> members{};
  LinearModel linear{};  ///< Also a baseline, whatever its share.
  double linear_share = 0;
  Forest forest{};
  double forest_share = 0;
  std::vector<Trend> trends{};
  std::vector<double> constant{};           ///< The other baseline's answer.
  std::vector<Calibration> calibrations{};  ///< By target, if a regressor had held-out rows.
  EncodedRows typical{};  ///< What explanations set a row against. An old model has no rows.

  /// Throws Error if it is not trained.
  [[nodiscard]] static const FittedModel& of(const Estimator& model) { return model.model(); }

  /// Those of the encoder's columns alone, in the order of `formats`.
  [[nodiscard]] std::vector<ColumnFormat> input_formats() const;
  /// With the model's names for those of its columns that are spelt otherwise.
  [[nodiscard]] Table with_own_names(const Table& table, const WarningCallback& warn) const;

  [[nodiscard]] const std::string& column_of(const Trend& trend) const {
    return encoder.features()[encoder.slots()[trend.slot].feature].feature.column;
  }
  [[nodiscard]] Network make_network(bool with_bins, std::vector<std::int64_t> hidden_units) const {
    return {encoder, {with_bins, std::move(hidden_units), target.outputs()}};
  }
  /// Cuts `rows` rows into runs whose answers take little memory, however many outputs there are.
  [[nodiscard]] std::vector<RowRange> blocks(std::int64_t rows) const;
  /// One part's answers as [rows, outputs], as FittedTarget::make_answers gives them.
  [[nodiscard]] std::vector<double> answers(const Network& network, const EncodedRows& encoded,
                                            RowSpan rows) const;
  [[nodiscard]] std::vector<double> answers(const LinearModel& model, const EncodedRows& encoded,
                                            RowSpan rows) const;
  [[nodiscard]] std::vector<double> answers(const Forest& trees, const EncodedRows& encoded,
                                            RowSpan rows) const;
  /// These take the [rows, outputs] of the encoded rows from `slots` on: answers, and predictions.
  void add_trends(const float* slots, std::span<double> answers) const;
  void expose(const float* slots, std::span<double> predictions) const;
  /// The sum of the parts' answers.
  [[nodiscard]] std::vector<double> blended(const EncodedRows& encoded, RowRange some) const;
  /// Turns that sum into predictions.
  void finish(const float* slots, std::span<double> answers) const;
  /// [rows, outputs]: probabilities, or predictions in the targets' units.
  [[nodiscard]] std::vector<double> predict(const EncodedRows& encoded, RowRange some) const;
  [[nodiscard]] std::vector<double> predict(const Table& table) const {
    return predict(encoder.encode(table), {0, table.rows()});
  }
};

}  // namespace tensorlite::detail
