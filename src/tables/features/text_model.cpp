#include "tables/features/text_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "data/shuffle.h"
#include "tables/features/grams.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t folds = TextModel::folds;
constexpr int epochs = 5;
/// These bound a fit's memory, and its time by the texts' bytes times the models fitted at once.
constexpr std::int64_t most_floats = 8 << 20;
constexpr double most_work = 4e8;

std::int64_t fold_of(std::string_view text) {
  return static_cast<std::int64_t>(mix(0, hash_text(text)) % folds);
}

/// For the words and for the runs of characters, from the sums of their squares. They give a text
/// the length of 1, of which the runs have less, since they say much the same many times over.
std::array<float, 2> scales_for(const std::array<float, 2>& squares) {
  const float of_words = squares[0] == 0 ? 0 : squares[1] == 0 ? 1 : 0.8F;
  return {squares[0] > 0 ? std::sqrt(of_words / squares[0]) : 0,
          squares[1] > 0 ? std::sqrt((1 - of_words) / squares[1]) : 0};
}

/// All the rows that have one text.
struct Example {
  std::string_view text;
  double weight = 0;
  std::vector<float> targets{};
};

/// In an order drawn at random.
std::vector<Example> examples_of(const Column& column, const Signal& signal, std::int64_t lanes) {
  std::vector<std::int64_t> order(column.categories().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::int64_t code) -> const std::string& {
    return column.categories()[code];
  });
  shuffle_rows(order, hash_text("texts"));
  std::vector<Example> examples;
  std::vector<std::int64_t> places(order.size(), -1);
  double work = 0;
  for (const std::int64_t code : order) {
    const std::string& text = column.categories()[code];
    work += static_cast<double>(std::ssize(text) * lanes);
    if (!examples.empty() && (work > most_work || std::ssize(examples) * lanes > most_floats)) {
      break;
    }
    places[code] = std::ssize(examples);
    examples.push_back({text, 0, std::vector<float>(signal.width())});
  }
  for (std::int64_t row = 0; row < column.size(); ++row) {
    if (const std::int32_t code = column.codes()[row]; code >= 0 && places[code] >= 0) {
      Example& example = examples[places[code]];
      example.weight += signal.weight(row);
      for (std::int64_t k = 0; k < signal.width() && example.weight > 0; ++k) {
        example.targets[k] += static_cast<float>((signal(row, k) - example.targets[k]) *
                                                 signal.weight(row) / example.weight);
      }
    }
  }
  std::erase_if(examples, [](const Example& example) { return example.weight == 0; });
  return examples;
}

std::int64_t buckets_for(const std::vector<Example>& examples, std::int64_t lanes) {
  std::uint64_t bytes = 0;
  for (const Example& example : examples) {
    bytes += example.text.size();
  }
  const auto affordable = std::bit_floor(static_cast<std::uint64_t>(most_floats / lanes));
  return std::clamp(static_cast<std::int64_t>(std::min(std::bit_ceil(bytes), affordable)),
                    TextModel::least_buckets, TextModel::most_buckets);
}

/// Coordinate ascent on the duals of many ridge regressions at once, each in a lane of its own: for
/// each penalty, each fold and each column of the signal.
class Ridges {
 public:
  Ridges(const Column& column, const Signal& signal)
      : scores_(signal.width()),
        penalties_(scores_ <= 4 ? std::vector{0.6F, 2.0F, 6.0F} : std::vector{1.0F}),
        lanes_(std::ssize(penalties_) * folds * scores_),
        examples_(examples_of(column, signal, lanes_)),
        buckets_(buckets_for(examples_, lanes_)),
        grams_(buckets_),
        rarities_(buckets_),
        weights_(buckets_ * lanes_),
        duals_(examples_.size() * lanes_),
        outputs_(lanes_),
        held_out_(penalties_.size() * scores_) {
    count_rarities();
    std::vector<std::int64_t> order(examples_.size());
    std::iota(order.begin(), order.end(), 0);
    for (int epoch = 0; epoch < epochs; ++epoch) {
      std::ranges::fill(held_out_, HeldOut{});
      shuffle_rows(order, epoch);
      for (const std::int64_t index : order) {
        learn(index);
      }
    }
  }

  [[nodiscard]] TextModel best() const {
    const std::int64_t best = best_penalty();
    TextModel model{buckets_, scores_, std::vector<float>(buckets_ * (1 + scores_)),
                    std::vector<float>(folds * buckets_ * scores_)};
    for (std::int64_t k = 0; k < scores_; ++k) {
      const HeldOut& sums = held_out_[best * scores_ + k];
      const auto scale = static_cast<float>(
          std::isnormal(sums.squares) ? std::sqrt(sums.weight / sums.squares) : 0);
      for (std::int64_t bucket = 0; bucket < buckets_; ++bucket) {
        model.weights[bucket * (1 + scores_)] = rarities_[bucket];
        for (std::int64_t fold = 0; fold < folds; ++fold) {
          const float weight = scale * weights_[bucket * lanes_ + lane(best, fold) + k];
          model.fold_weights[(fold * buckets_ + bucket) * scores_ + k] = weight;
          model.weights[bucket * (1 + scores_) + 1 + k] += weight / folds;
        }
      }
    }
    return model;
  }

 private:
  /// Weighted sums over the examples, of the outputs of the fits that have not seen them.
  struct HeldOut {
    double weight = 0;
    double squares = 0;
    double products = 0;  // With the target.
  };
  struct Entry {
    std::int64_t bucket;
    float value;
  };

  [[nodiscard]] std::int64_t lane(std::int64_t penalty, std::int64_t fold) const {
    return (penalty * folds + fold) * scores_;
  }

  /// A gram that only one text has could be learnt, but never be of use.
  void count_rarities() {
    for (const Example& example : examples_) {
      grams_.each(example.text,
                  [&](std::int64_t bucket, bool /*is_word*/) { ++rarities_[bucket]; });
    }
    const auto texts = static_cast<double>(examples_.size());
    for (float& count : rarities_) {
      count = count < 2 ? 0 : static_cast<float>(1 + std::log(texts / count));
    }
  }

  void list_entries(std::string_view text) {
    entries_.clear();
    std::array<float, 2> squares{};
    grams_.each(text, [&](std::int64_t bucket, bool is_word) {
      if (const float rarity = rarities_[bucket]; rarity > 0) {
        __builtin_prefetch(&weights_[bucket * lanes_]);
        entries_.push_back({bucket, rarity});
        squares[is_word ? 0 : 1] += rarity * rarity;
      }
    });
    const std::array<float, 2> scales = scales_for(squares);
    for (Entry& entry : entries_) {
      entry.value *= scales[entry.bucket < buckets_ / 2 ? 0 : 1];
    }
  }

  void add_multiple(float* __restrict to, float factor, const float* __restrict from) const {
    for (std::int64_t i = 0; i < lanes_; ++i) {
      to[i] += factor * from[i];
    }
  }

  void learn(std::int64_t index) {
    const Example& example = examples_[index];
    list_entries(example.text);
    std::ranges::fill(outputs_, 0);
    for (const Entry& entry : entries_) {
      add_multiple(outputs_.data(), entry.value, &weights_[entry.bucket * lanes_]);
    }
    const std::int64_t own_fold = fold_of(example.text);
    for (std::int64_t i = 0; i < lanes_; ++i) {
      const std::int64_t penalty = i / (folds * scores_);
      const float target = example.targets[i % scores_];
      const float output = std::exchange(outputs_[i], 0);  // It becomes the dual's move.
      if (i / scores_ % folds == own_fold) {
        HeldOut& sums = held_out_[penalty * scores_ + i % scores_];
        sums.weight += example.weight;
        sums.squares += example.weight * output * output;
        sums.products += example.weight * output * target;
        continue;
      }
      float& dual = duals_[index * lanes_ + i];
      const auto slack = static_cast<float>(penalties_[penalty] / std::max(example.weight, 1e-9));
      outputs_[i] = (target - output - slack * dual) / (1 + slack);
      dual += outputs_[i];
    }
    for (const Entry& entry : entries_) {
      add_multiple(&weights_[entry.bucket * lanes_], entry.value, outputs_.data());
    }
  }

  /// By correlation, since later models find the scale for themselves.
  [[nodiscard]] std::int64_t best_penalty() const {
    std::vector<double> explained(penalties_.size());
    for (std::size_t i = 0; i < held_out_.size(); ++i) {
      const HeldOut& sums = held_out_[i];
      explained[i / scores_] += sums.squares > 0 ? sums.products / std::sqrt(sums.squares) : 0;
    }
    return std::ranges::max_element(explained) - explained.begin();
  }

  std::int64_t scores_;
  std::vector<float> penalties_;
  std::int64_t lanes_;
  std::vector<Example> examples_;
  std::int64_t buckets_;
  Grams grams_;
  std::vector<float> rarities_;
  std::vector<float> weights_;  // [buckets, lanes]
  std::vector<float> duals_;    // [examples, lanes]
  std::vector<float> outputs_;
  std::vector<HeldOut> held_out_;  // [penalties, scores]
  std::vector<Entry> entries_;
};

}  // namespace

void TextModel::score(std::string_view text, Scoring scoring, float* out) const {
  const bool is_new = scoring == Scoring::of_new_rows;
  const float* const first = is_new ? &weights[1] : &fold_weights[fold_of(text) * buckets * scores];
  const std::int64_t stride = is_new ? 1 + scores : scores;
  std::array<std::array<float, Signal::most_width>, 2> sums{};
  std::array<float, 2> squares{};
  Grams(buckets).each(text, [&](std::int64_t bucket, bool is_word) {
    const float rarity = weights[bucket * (1 + scores)];
    squares[is_word ? 0 : 1] += rarity * rarity;
    for (std::int64_t k = 0; k < scores; ++k) {
      sums[is_word ? 0 : 1][k] += rarity * first[bucket * stride + k];
    }
  });
  const std::array<float, 2> scales = scales_for(squares);
  for (std::int64_t k = 0; k < scores; ++k) {
    out[k] = sums[0][k] * scales[0] + sums[1][k] * scales[1];
  }
}

TextModel fit_text_model(const Column& column, const Signal& signal) {
  return Ridges(column, signal).best();
}

}  // namespace tensorlite::detail
