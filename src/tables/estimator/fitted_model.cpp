#include "tables/estimator/fitted_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tensorlite::detail {
namespace {

std::vector<double> as_probabilities(std::vector<double> logits, std::int64_t classes) {
  for (std::size_t first = 0; first < logits.size(); first += classes) {
    softmax_in_place(std::span(logits).subspan(first, classes));
  }
  return logits;
}

}  // namespace

void softmax_in_place(std::span<double> logits) {
  const double largest = *std::ranges::max_element(logits);
  double total = 0;
  for (double& x : logits) {
    x = x == largest ? 1 : std::exp(x - largest);
    total += x;
  }
  for (double& x : logits) {
    x /= total;
  }
}

std::int64_t linear_inputs(const Encoder& encoder) {
  std::int64_t count = 1;
  for (const Slot& slot : encoder.slots()) {
    count += slot.kind == Slot::Kind::bins ? 0 : slot.width;
  }
  return count;
}

void LinearModel::add_row(const Encoder& encoder, const float* row, std::span<double> sums) const {
  each_linear_input(encoder, row, [&](std::int64_t input, double value) {
    for (std::size_t k = 0; k < sums.size(); ++k) {
      sums[k] += value * weights[input * sums.size() + k];
    }
  });
}

std::vector<double> LinearModel::run(const Encoder& encoder, const EncodedRows& encoded,
                                     RowSpan rows) const {
  const std::int64_t outputs = std::ssize(weights) / linear_inputs(encoder);
  std::vector<double> result(rows.size() * outputs);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    add_row(encoder, encoded.row(rows[i]), std::span(result).subspan(i * outputs, outputs));
  }
  return result;
}

std::vector<ColumnFormat> FittedModel::input_formats() const {
  Dictionary inputs;
  for (const InputColumn& column : encoder.columns()) {
    inputs.add(column.name);
  }
  std::vector<ColumnFormat> result = formats;
  std::erase_if(result, [&](const ColumnFormat& format) { return inputs.find(format.name) < 0; });
  return result;
}

Table FittedModel::with_own_names(const Table& table, const WarningCallback& warn) const {
  std::vector<std::string> names(formats.size());
  std::ranges::transform(formats, names.begin(), &ColumnFormat::name);
  return with_names(table, names, warn);
}

std::vector<RowRange> FittedModel::blocks(std::int64_t rows) const {
  // A multiple of what a network computes at once, on a CPU.
  const std::int64_t most = 256 * std::clamp<std::int64_t>(8192 / target.outputs(), 1, 32);
  std::vector<RowRange> result;
  for (std::int64_t first = 0; first < rows; first += most) {
    result.push_back({first, std::min(most, rows - first)});
  }
  return result;
}

std::vector<double> FittedModel::answers(const Network& network, const EncodedRows& encoded,
                                         RowSpan rows) const {
  std::vector<double> outputs = network.run(encoder, encoded, rows);
  if (target.is_class()) {
    return as_probabilities(std::move(outputs), target.outputs());
  }
  target.keep_in_range(outputs);
  return outputs;
}

std::vector<double> FittedModel::answers(const LinearModel& model, const EncodedRows& encoded,
                                         RowSpan rows) const {
  std::vector<double> outputs = model.run(encoder, encoded, rows);
  return target.is_class() ? as_probabilities(std::move(outputs), target.outputs()) : outputs;
}

std::vector<double> FittedModel::predict(const EncodedRows& encoded, RowRange some) const {
  std::vector<double> sums(some.count * target.outputs());
  std::vector<std::int64_t> rows;
  for (const RowRange block : blocks(some.count)) {
    rows.resize(block.count);
    std::iota(rows.begin(), rows.end(), some.first + block.first);
    const auto add = [&](const std::vector<double>& part, double share) {
      for (std::size_t i = 0; i < part.size(); ++i) {
        sums[block.first * target.outputs() + i] += share * part[i];
      }
    };
    for (const Member& member : members) {
      add(answers(member.network, encoded, rows), member.share);
    }
    if (linear_share > 0) {
      add(answers(linear, encoded, rows), linear_share);
    }
  }
  target.finish(sums);
  return sums;
}

}  // namespace tensorlite::detail
