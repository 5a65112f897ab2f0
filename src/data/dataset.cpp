#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>
#include <tensorlite/data/dataset.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/fail.h"
#include "core/thread_state.h"
#include "data/dataset_pipeline.h"
#include "data/sequences.h"

namespace tensorlite {

namespace {

using detail::fail;
using detail::Pipeline;
using detail::RowRange;
using Indices = std::vector<std::int64_t>;

constexpr std::int64_t max_prefetch_depth = 1 << 16;

std::int64_t draw_seed() { return static_cast<std::int64_t>(detail::next_random_key() >> 1); }

template <class Function>
void require_callable(const char* where, const Function& function) {
  if (!function) {
    fail("{}: the function is empty. Pass one that can be called.", where);
  }
}

Pipeline reordered(Pipeline pipeline, detail::Reordering reordering) {
  (pipeline.batch_size ? pipeline.of_batches : pipeline.of_rows).push_back(std::move(reordering));
  return pipeline;
}

Indices part_of(const Indices& indices, RowRange part) {
  return {indices.begin() + part.first, indices.begin() + part.first + part.count};
}

Pipeline loading(std::int64_t rows, std::function<Batch(const Indices&, RowRange)> load,
                 bool draws = true) {
  if (rows < 0) {
    fail("Dataset: the number of rows is {}. Give 0 or more.", rows);
  }
  return {.rows = rows,
          .load = std::move(load),
          .draw_key = static_cast<std::uint64_t>(draws ? draw_seed() : 0)};
}

Batch gather_rows(const Batch& tensors, const Indices& indices, RowRange part) {
  const Tensor index = tensor(indices).slice(0, part.first, part.first + part.count);
  Batch batch;
  for (const Tensor& source : tensors) {
    batch.push_back(index_select(source, 0, index.to(source.device())));
  }
  return batch;
}

std::string describe_example(const Batch& example) {
  std::string words;
  for (const Tensor& tensor : example) {
    words += words.empty() ? "" : ", ";
    words += tensor.defined() ? detail::describe(tensor) : "undefined";
  }
  return "{" + words + "}";
}

Batch stack_examples(const char* where, const std::function<Batch(std::int64_t)>& load,
                     const Indices& indices, RowRange part) {
  const auto alike = [](const Tensor& a, const Tensor& b) {
    return a.defined() && b.defined() && a.shape() == b.shape() && a.dtype() == b.dtype();
  };
  std::vector<Batch> examples;
  examples.reserve(part.count);
  detail::Generator& generator = detail::this_thread.generator;
  for (std::int64_t place = part.first; place < part.first + part.count; ++place) {
    // A row draws the same random numbers whichever other rows are loaded.
    const detail::Override<detail::Generator> own(
        generator, {.seed = detail::derive_key(~generator.seed, place)});
    const std::int64_t index = indices[place];
    const Batch& example = examples.emplace_back(load(index));
    const Batch& first = examples.front();
    if (example.size() == 0 ||
        !std::equal(example.begin(), example.end(), first.begin(), first.end(), alike)) {
      fail(
          "{}: cannot stack row {}, which is {}, with row {}, which is {}. "
          "Give every row the same tensors, padded to one shape.",
          where, index, describe_example(example), indices[part.first], describe_example(first));
    }
  }
  Batch batch;
  std::vector<Tensor> rows(examples.size());
  for (std::size_t i = 0; i < examples[0].size(); ++i) {
    std::ranges::transform(examples, rows.begin(), [i](const Batch& row) { return row[i]; });
    batch.push_back(stack(rows));
  }
  return batch;
}

}  // namespace

Dataset::Dataset(Pipeline pipeline)
    : pipeline_(std::make_shared<const Pipeline>(std::move(pipeline))) {}

Dataset Dataset::from_tensors(const Batch& tensors) {
  const bool has_rows = tensors.size() > 0 && tensors[0].defined() && tensors[0].dim() > 0;
  const std::int64_t rows = has_rows ? tensors.rows() : 1;
  detail::require_rows("Dataset::from_tensors", tensors, rows);
  const auto load = [tensors](const Indices& indices, RowRange part) {
    return gather_rows(tensors, indices, part);
  };
  return Dataset({.rows = rows, .load = load, .tensors = tensors});
}

Dataset Dataset::from_function(std::int64_t rows, std::function<Batch(const Indices&)> load,
                               const LoadOptions& options) {
  require_callable("Dataset::from_function", load);
  Pipeline pipeline = loading(
      rows,
      [load = std::move(load)](const Indices& indices, RowRange part) {
        Batch batch;
        for (const Tensor& tensor : load(part_of(indices, part))) {
          batch.push_back(tensor.defined() ? tensor.contiguous() : tensor);
        }
        return batch;
      },
      options.draws_at_random);
  pipeline.is_constant = options.is_constant;
  if (const Indices& starts = options.part_starts; !starts.empty()) {
    if (starts.front() != 0 || starts.back() != rows || !std::ranges::is_sorted(starts)) {
      fail("Dataset::from_function: `part_starts` must rise from 0 to the number of rows, {}.",
           rows);
    }
    pipeline.buffer = {starts, options.buffer_rows};
  }
  return Dataset(std::move(pipeline));
}

Dataset Dataset::from_examples(std::int64_t rows, std::function<Batch(std::int64_t)> load) {
  require_callable("Dataset::from_examples", load);
  return Dataset(loading(rows, [load = std::move(load)](const Indices& indices, RowRange part) {
    return stack_examples("Dataset::from_examples", load, indices, part);
  }));
}

Dataset Dataset::from_sequences(std::vector<Indices> lengths,
                                std::function<Batch(std::int64_t)> load,
                                const SequenceOptions& options) {
  require_callable("Dataset::from_sequences", load);
  const auto sequences =
      std::make_shared<const detail::Sequences>(std::move(lengths), options.buckets);
  const auto load_batch = [sequences, load = std::move(load)](const Indices& indices,
                                                              RowRange part) {
    const std::size_t bucket = sequences->bucket_for(indices);
    const auto load_padded = [&](std::int64_t row) {
      return sequences->padded(load(row), row, bucket);
    };
    return stack_examples("Dataset::from_sequences", load_padded, indices, part);
  };
  Pipeline pipeline = loading(sequences->rows(), load_batch);
  pipeline.sequences = sequences;
  return Dataset(std::move(pipeline));
}

Dataset Dataset::shuffle(std::optional<std::int64_t> seed) const {
  const auto is_shuffle = [](const auto& each) {
    return std::holds_alternative<detail::Shuffle>(each);
  };
  if (pipeline_->buffer && std::ranges::any_of(pipeline_->of_rows, is_shuffle)) {
    fail(
        "Dataset::shuffle: a second one would read the stream again for each batch. Call it once.");
  }
  return Dataset(reordered(*pipeline_, detail::Shuffle{seed ? *seed : draw_seed()}));
}

Dataset Dataset::reorder(std::function<RowOrder(std::int64_t)> order) const {
  require_callable("Dataset::reorder", order);
  return Dataset(reordered(*pipeline_, detail::GivenOrder{std::move(order)}));
}

Dataset Dataset::shard(std::int64_t count, std::int64_t index) const {
  if (index < 0 || index >= count) {
    fail("Dataset::shard: there is no shard {} of {}. Give the count, then an index below it.",
         index, count);
  }
  return Dataset(reordered(*pipeline_, detail::EveryNth{count, index}));
}

Dataset Dataset::batch(std::int64_t size, const BatchOptions& options) const {
  if (size < 1) {
    fail("Dataset::batch: the size is {}. Give 1 or more.", size);
  }
  if (pipeline_->batch_size) {
    fail("Dataset::batch: the rows are already in batches of {}. Call batch once.",
         *pipeline_->batch_size);
  }
  Pipeline pipeline = *pipeline_;
  pipeline.batch_size = size;
  pipeline.drop_last = options.drop_last;
  return Dataset(std::move(pipeline));
}

Dataset Dataset::batch_by_length(std::int64_t size, const BatchOptions& options) const {
  if (!pipeline_->sequences) {
    fail("Dataset::batch_by_length: the rows have no lengths. Start from Dataset::from_sequences.");
  }
  Pipeline pipeline = *batch(size, options).pipeline_;
  pipeline.by_length = true;
  return Dataset(std::move(pipeline));
}

Dataset Dataset::map(std::function<Batch(const Batch&)> function) const {
  require_callable("Dataset::map", function);
  Pipeline pipeline = *pipeline_;
  pipeline.maps.push_back(std::move(function));
  pipeline.draw_key = draw_seed();
  return Dataset(std::move(pipeline));
}

Dataset Dataset::prefetch(const PrefetchOptions& options) const {
  if (options.depth < 1 || options.depth > max_prefetch_depth) {
    fail("Dataset::prefetch: the depth is {}. Give 1 to {}.", options.depth, max_prefetch_depth);
  }
  Pipeline pipeline = *pipeline_;
  pipeline.prefetch = options;
  return Dataset(std::move(pipeline));
}

std::int64_t Dataset::batches_per_epoch() const { return pipeline_->batches_per_epoch(); }

}  // namespace tensorlite
