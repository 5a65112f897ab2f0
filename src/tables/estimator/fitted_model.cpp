#include "tables/estimator/fitted_model.h"

#include <algorithm>
#include <numeric>

namespace tensorlite::detail {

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
  target.make_answers(outputs, FittedTarget::Reach::training_range);
  return outputs;
}

std::vector<double> FittedModel::answers(const LinearModel& model, const EncodedRows& encoded,
                                         RowSpan rows) const {
  std::vector<double> outputs = model.run(encoder, encoded, rows);
  target.make_answers(outputs, FittedTarget::Reach::any);
  return outputs;
}

std::vector<double> FittedModel::answers(const Forest& trees, const EncodedRows& encoded,
                                         RowSpan rows) const {
  const std::int64_t width = target.outputs();
  std::vector<double> outputs(rows.size() * width);
  std::vector<float> room(trees.inputs.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    trees.add_row(encoded.row(rows[i]), room, std::span(outputs).subspan(i * width, width));
  }
  target.make_answers(outputs, FittedTarget::Reach::training_range);
  return outputs;
}

void FittedModel::add_trends(const float* slots, std::span<double> answers) const {
  for (const Trend& trend : trends) {
    const std::size_t width = trend.slopes.size();
    for (std::size_t i = 0; i < answers.size(); ++i) {
      answers[i] +=
          trend.slopes[i % width] * slots[i / width * encoder.slots().size() + trend.slot];
    }
  }
}

void FittedModel::expose(const float* slots, std::span<double> predictions) const {
  if (options.exposure_column.empty()) {
    return;
  }
  const std::vector<Slot>& all = encoder.slots();
  slots += std::ranges::find(all, Slot::Kind::exposure, &Slot::kind) - all.begin();
  for (std::size_t i = 0; i < predictions.size(); ++i) {
    predictions[i] *= slots[i / target.outputs() * all.size()];
  }
}

void FittedModel::finish(const float* slots, std::span<double> answers) const {
  add_trends(slots, answers);
  target.finish(answers);
  expose(slots, answers);
}

std::vector<double> FittedModel::predict(const EncodedRows& encoded, RowRange some) const {
  std::vector<double> sums = blended(encoded, some);
  finish(encoded.row(some.first), sums);
  return sums;
}

std::vector<double> FittedModel::blended(const EncodedRows& encoded, RowRange some) const {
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
    if (forest_share > 0) {
      add(answers(forest, encoded, rows), forest_share);
    }
  }
  return sums;
}

}  // namespace tensorlite::detail
