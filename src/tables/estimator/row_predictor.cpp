#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/train/row_predictor.h>

#include <algorithm>

#include "backends/cpu/simd/rows.h"
#include "core/fail.h"
#include "tables/cells/cells.h"
#include "tables/estimator/fitted_model.h"

// A layer's output is a sum of rows of its weights, one for each input that is not zero. A category
// adds one row. A number's bins add two, of a table that holds the sums at the bins' edges.

namespace tensorlite {
namespace detail {

using cpu::simd::Terms;

struct RowModel {
  /// The last of its rows is the bias.
  struct Layer {
    Tensor memory;
    const float* rows;
    std::int64_t inputs;
    std::int64_t outputs;
    std::int64_t padded;
  };
  struct Member {
    std::vector<Layer> layers{};
    std::vector<const float*> embeddings{};
  };

  FittedModel model;
  std::vector<Member> members{};
  std::vector<std::string> columns{};
  std::vector<std::int32_t> positions{};  ///< Of the encoder's columns among those.
  std::int64_t most_terms = 0;
};

namespace {

/// From `rows` [inputs, outputs].
RowModel::Layer make_layer(const Tensor& rows, const Tensor& bias) {
  const std::int64_t block = cpu::simd::row_block;
  const std::int64_t padded = (rows.size(1) + block - 1) / block * block;
  const Tensor memory = zeros({rows.size(0) + 1, padded});
  memory.slice(1, 0, rows.size(1)).copy_(cat({rows, bias.unsqueeze(0)}));
  return {memory, memory.data<const float>(), rows.size(0), rows.size(1), padded};
}

/// The first layer's rows, slot by slot.
Tensor first_rows(const Encoder& encoder, const Network& network) {
  const Tensor dense = network.weights()[0].t();
  std::vector<Tensor> parts{dense.slice(0, 0, encoder.width(false))};
  if (network.embedded_weight().defined()) {
    parts.push_back(network.embedded_weight().t());
  }
  std::int64_t next = encoder.width(false);
  for (const Slot& slot : encoder.slots()) {
    if (slot.kind == Slot::Kind::bins && network.with_bins()) {
      std::vector<float> edges = slot.patterns;
      edges.insert(edges.end(), slot.patterns.end() - slot.width, slot.patterns.end());
      edges.back() += 1;
      const Tensor own = dense.slice(0, next, next + slot.width).to(float64);
      parts.push_back(matmul(tensor(edges, {-1, slot.width}).to(float64), own).to(float32));
      next += slot.width;
    }
  }
  return cat(parts);
}

RowModel make_row_model(const FittedModel& model, std::vector<std::string> columns) {
  RowModel result{.model = model, .columns = std::move(columns)};
  for (const FittedModel::Member& member : model.members) {
    const Network& network = member.network;
    RowModel::Member& own = result.members.emplace_back();
    for (std::size_t i = 0; i < network.weights().size(); ++i) {
      const Tensor rows = i == 0 ? first_rows(model.encoder, network) : network.weights()[i].t();
      own.layers.push_back(make_layer(rows, network.biases()[i]));
      result.most_terms = std::max({result.most_terms, rows.size(0) + 1, own.layers[i].padded + 1});
    }
    for (const Tensor& embedding : network.embeddings()) {
      own.embeddings.push_back(embedding.data<const float>());
    }
  }
  std::vector<std::string> names = result.columns;
  std::vector<std::string> own_names(model.formats.size());
  std::ranges::transform(model.formats, own_names.begin(), &ColumnFormat::name);
  rename_alike(names, own_names);
  Dictionary given;
  for (const std::string& name : names) {
    if (given.find(name) >= 0) {
      fail("RowPredictor: the column {} is named twice. Remove one.", shown(name));
    }
    given.add(name);
  }
  for (const InputColumn& column : model.encoder.columns()) {
    if (result.positions.emplace_back(given.find(column.name)) < 0) {
      fail_unknown_column("RowPredictor", column.name, result.columns);
    }
  }
  return result;
}

std::vector<std::string> columns_of(const Estimator& model) {
  std::vector<std::string> names;
  for (const ColumnFormat& column : FittedModel::of(model).input_formats()) {
    names.push_back(column.name);
  }
  return names;
}

/// Lists the first layer's terms for a row's `slots`.
void list_inputs(const Encoder& encoder, const RowModel::Member& member, bool with_bins,
                 const float* slots, Terms& terms) {
  std::int64_t next = 0;
  auto embedding = member.embeddings.begin();
  for (const Slot& slot : encoder.slots()) {
    const float x = *slots++;
    const auto whole = static_cast<std::int64_t>(x);
    if (slot.kind == Slot::Kind::number) {
      terms.add(next++, softly_clipped(x));
    } else if (slot.kind == Slot::Kind::category) {
      terms.add(next + std::max<std::int64_t>(whole, 0), whole < 0 ? 0 : 1);
      next += slot.width;
    } else if (slot.kind == Slot::Kind::embedded) {
      next = std::max<std::int64_t>(next, 1);
      const float* const values = *embedding++ + whole * slot.embedding_width;
      for (std::int64_t i = 0; i < slot.embedding_width; ++i) {
        terms.add(next++, values[i]);
      }
    } else if (with_bins && slot.kind == Slot::Kind::bins) {
      next = std::max<std::int64_t>(next, 1);
      const std::int64_t bin = std::min(whole, slot.width - 1);
      const float fraction = x - static_cast<float>(bin);
      terms.add(next + bin, 1 - fraction);
      terms.add(next + bin + 1, fraction);
      next += slot.width + 1;
    }
  }
}

}  // namespace
}  // namespace detail

RowPredictor::RowPredictor(const Estimator& model)
    : RowPredictor(model, detail::columns_of(model)) {}

RowPredictor::RowPredictor(const Estimator& model, std::vector<std::string> columns)
    : model_(std::make_shared<const detail::RowModel>(
          detail::make_row_model(detail::FittedModel::of(model), std::move(columns)))),
      cells_(model_->positions.size()),
      clocks_(cells_.size()),
      slots_(model_->model.encoder.slots().size()),
      rows_(model_->most_terms),
      scales_(model_->most_terms),
      units_(std::max<std::size_t>(model_->most_terms, model_->model.forest.inputs.size())),
      answer_(model_->model.target.outputs()),
      result_(answer_.size()) {}

const std::vector<std::string>& RowPredictor::columns() const { return model_->columns; }

void RowPredictor::run_network(std::size_t index) {
  const detail::FittedModel& model = model_->model;
  const detail::RowModel::Member& member = model_->members[index];
  detail::Terms terms{rows_.data(), scales_.data()};
  detail::list_inputs(model.encoder, member, model.members[index].network.with_bins(),
                      slots_.data(), terms);
  for (const detail::RowModel::Layer& layer : member.layers) {
    if (&layer != member.layers.data()) {
      terms.set_to_positive(units_.data(), layer.inputs);
    }
    terms.add(layer.inputs, 1);
    detail::cpu::simd::sum_rows(layer.rows, layer.padded, terms, units_.data());
  }
  std::copy_n(units_.begin(), answer_.size(), answer_.begin());
}

std::span<const double> RowPredictor::predict(std::span<const Cell> row) {
  const detail::FittedModel& model = model_->model;
  if (row.size() != model_->columns.size()) {
    detail::fail("RowPredictor: the row has {} cells. Give one for each of the {} columns: {}.",
                 row.size(), model_->columns.size(), detail::shown(model_->columns));
  }
  std::ranges::transform(model_->positions, cells_.begin(), [&](auto at) { return row[at]; });
  model.encoder.encode(cells_, clocks_, slots_.data());
  std::ranges::fill(result_, 0);
  using Reach = detail::FittedTarget::Reach;
  const auto blend_in = [&](double share, Reach reach) {
    model.target.make_answers(answer_, reach);
    for (std::size_t k = 0; k < answer_.size(); ++k) {
      result_[k] += share * answer_[k];
    }
  };
  for (std::size_t index = 0; index < model.members.size(); ++index) {
    run_network(index);
    blend_in(model.members[index].share, Reach::training_range);
  }
  if (model.linear_share > 0) {
    std::ranges::fill(answer_, 0);
    model.linear.add_row(model.encoder, slots_.data(), answer_);
    blend_in(model.linear_share, Reach::any);
  }
  if (model.forest_share > 0) {
    std::ranges::fill(answer_, 0);
    model.forest.add_row(slots_.data(), units_, answer_);
    blend_in(model.forest_share, Reach::training_range);
  }
  model.finish(slots_.data(), result_);
  return result_;
}

}  // namespace tensorlite
