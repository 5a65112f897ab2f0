// Attention and its gradient in float32, a tile of queries against blocks of keys at a time.
// `core/ops/attention.h` gives the operands. Every sum goes in the order of the keys or of the
// queries, so neither the size of a block nor a block that is skipped changes a result.

#include <limits>

#include "backends/cpu/balance.h"
#include "backends/cpu/kernels/attention_mask.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/random.h"
#include "backends/cpu/simd/product.h"
#include "backends/cpu/simd/scores.h"
#include "core/random_bits.h"

namespace tensorlite::detail::cpu {
namespace {

using In = AttentionInput;
using ByQuery = std::array<float, simd::most_queries>;

constexpr float minus_infinity = -std::numeric_limits<float>::infinity();
constexpr std::int64_t block_elements =
    4096;  // Two blocks of scores stay in the first-level cache.

/// What is known of the op before a call.
struct Problem {
  explicit Problem(const KernelSpec& spec)
      : settings(AttentionAttributes::from(spec.attributes)),
        is_back(spec.op == Op::attention_back),
        scores(scores_shape(spec.inputs[In::query].shape, spec.inputs[In::key].shape)),
        queries(scores[scores.size() - 2]),
        keys(scores.back()),
        heads(scores.numel() / (queries * keys)),
        width(spec.inputs[In::query].shape.back()),
        value_width(spec.inputs[In::value].shape.back()),
        group(heads / (spec.inputs[In::key].numel() / (keys * width))),
        tile(choose_tile()),
        block(block_elements / tile / 24 * 24 + 24),
        mask(spec, tile) {
    for (int input = 0; input < std::ssize(spec.inputs); ++input) {
      if (input <= In::value || input >= In::output) {
        operands[input] = {spec, input, spec.inputs[input].shape};
      }
    }
    if (settings.has_dropout) {
      const DrawPlace place = place_draw(spec, scores);
      draw_start = place.start;
      drawn_heads = {Shape(scores.begin(), scores.end() - 2), place.strides};
    }
  }

  /// Narrow tiles multiply a little more slowly, and skip more of a short causal sequence.
  [[nodiscard]] std::int64_t choose_tile() const {
    const bool may_skip = settings.is_causal || settings.has_mask || settings.has_bias;
    const std::int64_t most = may_skip && queries <= 128 ? 32 : simd::most_queries;
    return round_up(ceil_div(queries, ceil_div(queries, most)), spread_size);
  }

  AttentionAttributes settings;
  bool is_back;
  Shape scores;
  std::int64_t queries;
  std::int64_t keys;
  std::int64_t heads;
  std::int64_t width;
  std::int64_t value_width;
  std::int64_t group;  // The heads that share their keys and values.
  std::int64_t tile;   // Of queries.
  std::int64_t block;  // Of keys.
  AttentionMask mask;
  std::array<Heads, In::gradient + 1> operands;
  DrawStart draw_start;
  Walk drawn_heads;
};

/// A thread's scratch memory. The rows of each matrix are whole vectors, so that a product can read
/// it where it lies.
struct Workspace {
  /// With no memory, only `bytes` is of use.
  Workspace(const Problem& p, std::byte* memory) : mask(memory), bytes(p.mask.bytes()) {
    const auto take = [&](std::int64_t rows, std::int64_t columns) {
      const std::int64_t stride = round_up(columns, spread_size);
      float* const data = memory != nullptr ? reinterpret_cast<float*>(memory + bytes) : nullptr;
      bytes += (rows * stride + spread_size) * sizeof(float);
      return Matrix<float>{data, stride};
    };
    const std::int64_t back = p.is_back ? 1 : 0;
    keys = take(p.keys, p.width);
    values = take(p.keys, p.value_width);
    queries = take(p.tile, p.width);
    turned_queries = take(p.width, p.tile);
    gradient = take(back * p.tile, p.value_width);
    turned_gradient = take(back * p.value_width, p.tile);
    scores = take(p.is_back ? p.block : p.keys, p.tile);
    of_scores = take(back * p.block, p.tile);
    bias = take(p.settings.has_bias ? p.block : 0, p.tile);
    factors = take(p.settings.has_dropout ? p.block : 0, p.tile);
    spread = take(p.tile, std::max(spread_size, back * p.value_width)).data;
    const std::int64_t most = std::max({p.block, p.tile, p.width, p.value_width});
    product = take(1, simd::dense_scratch(most, most, most)).data;
  }

  std::byte* mask;
  std::int64_t bytes;
  Matrix<float> keys;
  Matrix<float> values;
  Matrix<float> queries;  // Times the scale.
  Matrix<float> turned_queries;
  Matrix<float> gradient;
  Matrix<float> turned_gradient;
  Matrix<float> scores;
  Matrix<float> of_scores;
  Matrix<float> bias;
  Matrix<float> factors;
  float* spread;
  float* product;
};

Matrix<const float> to_read(Matrix<float> matrix) {
  return {matrix.data, matrix.row_stride, matrix.column_stride};
}

/// One thread's part of one call.
class Worker {
 public:
  Worker(const Problem& problem, const Call& call, std::byte* memory)
      : p_(problem), call_(call), work_(problem, memory) {
    p_.mask.start(work_.mask);
    const bool hides = p_.settings.is_causal || p_.settings.has_mask;
    fill_ = hides ? *call.input<float>(In::fill) : minus_infinity;
    // A fill that takes a bias may be raised by it to any height.
    skips_ = fill_ == minus_infinity || !p_.settings.fill_takes_bias ? Skips::all : Skips::by_bias;
    highest_skipped_ = std::max(skips_ == Skips::all ? fill_ : minus_infinity,
                                p_.settings.has_bias ? hiding_bias / 2 : minus_infinity);
    simd::spread(call.input<float>(In::scale), 0, 1, scale_.data());
  }

  void forward(QueryTile tile) {
    load(tile);
    fetch_next(tile);
    ByQuery largest{};
    std::span<const KeyBlock> blocks;
    for (const Skips skips : {skips_, Skips::none}) {
      blocks = p_.mask.blocks(call_, tile, p_.block, skips, work_.mask);
      largest.fill(minus_infinity);
      for (const KeyBlock& block : blocks) {
        simd::finish_scores(scores_of(tile, block, block.first), largest.data());
      }
      // Only a bias can have hidden a score that is finite from a row that seems to have none.
      const bool is_exact = p_.settings.empty_is_zero && !p_.settings.has_bias;
      if (is_exact || may_skip(largest, tile) || covers_all(blocks)) {
        break;
      }
    }
    if (p_.settings.empty_is_zero) {
      std::replace(largest.begin(), largest.end(), minus_infinity, 0.0F);
    }

    const std::int64_t row = tile.head * p_.queries + tile.first;
    const Matrix<float> out{call_.output_as<float>() + row * p_.value_width, p_.value_width};
    ByQuery totals{};
    for (const KeyBlock& block : blocks) {
      const Matrix<float> scores = work_.scores.from(block.first, 0);
      simd::exponentiate({.scores = scores.data,
                          .keys = block.count,
                          .queries = p_.tile,
                          .factors = factors_of(block)},
                         largest.data(), totals.data());
      multiply(tile.count, p_.value_width, block.count, scores.transposed(),
               work_.values.from(block.first, 0), out, &block != blocks.data());
    }
    std::fill_n(out.data, blocks.empty() ? tile.count * p_.value_width : 0, 0.0F);
    float* const statistics = reinterpret_cast<float*>(call_.result(1)) + 2 * row;
    for (std::int64_t query = 0; query < tile.count; ++query) {
      statistics[2 * query] = largest[query];
      statistics[2 * query + 1] = totals[query] == 0 ? 1 : 1 / totals[query];
    }
    simd::spread(statistics + 1, 2, tile.count, work_.spread);
    scale_rows(out, tile.count, {work_.spread, spread_size, 0});
  }

  /// All the heads that share number `shared` of the keys and values.
  void backward(std::int64_t shared) {
    const auto part_of = [&](int result, std::int64_t width) {
      float* const data = reinterpret_cast<float*>(call_.result(result)) + shared * p_.keys * width;
      std::fill_n(data, p_.keys * width, 0.0F);
      return Matrix<float>{data, width};
    };
    const Matrix<float> of_keys = part_of(1, p_.width);
    const Matrix<float> of_values = part_of(2, p_.value_width);
    for (std::int64_t head = shared * p_.group; head < (shared + 1) * p_.group; ++head) {
      for (std::int64_t first = 0; first < p_.queries; first += p_.tile) {
        backward({head, first, std::min(p_.tile, p_.queries - first)}, of_keys, of_values);
      }
    }
  }

 private:
  void backward(QueryTile tile, Matrix<float> of_keys, Matrix<float> of_values) {
    load(tile);
    fetch_next(tile);
    simd::copy_matrix(rows_of(In::gradient, tile), work_.gradient, tile.count, p_.value_width);
    simd::copy_matrix(to_read(work_.gradient).transposed(), work_.turned_gradient, p_.value_width,
                      tile.count);
    ByQuery largest{};
    ByQuery inverse{};
    ByQuery level{};
    const Matrix<const float> statistics = rows_of(In::statistics, tile);
    for (std::int64_t query = 0; query < tile.count; ++query) {
      largest[query] = *statistics.at(query, 0);
      inverse[query] = *statistics.at(query, 1);
    }
    const Matrix<const float> output = rows_of(In::output, tile);
    const std::array<Rows<float>, 2> factors{
        {{output.data, output.row_stride}, {work_.gradient.data, work_.gradient.row_stride}}};
    times_.over_rows(factors.data(), work_.spread, tile.count, p_.value_width);
    simd::reduce_rows(Op::sum, {work_.spread, p_.value_width}, level.data(), tile.count,
                      p_.value_width);

    const Matrix<float> out{
        call_.output_as<float>() + (tile.head * p_.queries + tile.first) * p_.width, p_.width};
    const std::span<const KeyBlock> blocks = p_.mask.blocks(
        call_, tile, p_.block, may_skip(largest, tile) ? skips_ : Skips::none, work_.mask);
    for (const KeyBlock& block : blocks) {
      simd::ScoreBlock scores = scores_of(tile, block, 0);
      if (scores.shown != nullptr || scores.bias.data != nullptr) {
        ByQuery unused{};
        simd::finish_scores(scores, unused.data());
      }
      multiply(block.count, p_.tile, p_.value_width, work_.values.from(block.first, 0),
               work_.turned_gradient, work_.of_scores, false);
      scores.factors = factors_of(block);
      simd::pass_back(scores, {largest.data(), inverse.data(), level.data()}, work_.of_scores.data);
      multiply(block.count, p_.value_width, tile.count, work_.scores, work_.gradient,
               of_values.from(block.first, 0), true);
      multiply(block.count, p_.width, tile.count, work_.of_scores, work_.queries,
               of_keys.from(block.first, 0), true);
      multiply(tile.count, p_.width, block.count, work_.of_scores.transposed(),
               work_.keys.from(block.first, 0), out, &block != blocks.data());
    }
    std::fill_n(out.data, blocks.empty() ? tile.count * p_.width : 0, 0.0F);
    scale_rows(out, tile.count, {scale_.data(), 0, 0});
  }

  [[nodiscard]] Matrix<const float> rows_of(int input, QueryTile tile) const {
    return p_.operands[input].of(call_, tile.head).from(tile.first, 0);
  }

  /// Whether a hidden score is so far below each query's largest that its weight is zero.
  [[nodiscard]] bool may_skip(const ByQuery& largest, QueryTile tile) const {
    return std::all_of(largest.begin(), largest.begin() + tile.count,
                       [this](float top) { return highest_skipped_ - top < -100; });
  }

  [[nodiscard]] bool covers_all(std::span<const KeyBlock> blocks) const {
    std::int64_t keys = 0;
    for (const KeyBlock& block : blocks) {
      keys += block.count;
    }
    return keys == p_.keys;
  }

  void load(QueryTile tile) {
    if (const std::int64_t shared = tile.head / p_.group;
        std::exchange(shared_, shared) != shared) {
      simd::copy_matrix(p_.operands[In::key].of(call_, shared), work_.keys, p_.keys, p_.width);
      simd::copy_matrix(p_.operands[In::value].of(call_, shared), work_.values, p_.keys,
                        p_.value_width);
    }
    simd::copy_matrix(rows_of(In::query, tile), work_.queries, tile.count, p_.width);
    scale_rows(work_.queries, tile.count, {scale_.data(), 0, 0});
    simd::copy_matrix(to_read(work_.queries).transposed(), work_.turned_queries, p_.width,
                      tile.count);
    if (p_.settings.has_dropout) {
      place_dropout(tile);
    }
  }

  /// The rows of a short head lie far apart, in a pattern that the processor does not foresee.
  void fetch(int input, std::int64_t head, std::int64_t first, std::int64_t rows,
             std::int64_t width) const {
    const Matrix<const float> matrix = p_.operands[input].of(call_, head);
    for (std::int64_t row = first; matrix.column_stride == 1 && row < first + rows; ++row) {
      for (std::int64_t column = 0; column < width; column += spread_size) {
        __builtin_prefetch(matrix.at(row, column), 0, 2);
      }
    }
  }

  /// Has the tile's rows of the next head fetched while this one computes.
  void fetch_next(QueryTile tile) const {
    const std::int64_t next = tile.head + 1;
    if (next == p_.heads || p_.keys > p_.block) {
      return;
    }
    const std::int64_t keys = std::min(tile.count, p_.keys - tile.first);
    fetch(In::query, next, tile.first, tile.count, p_.width);
    fetch(In::key, next / p_.group, tile.first, keys, p_.width);
    fetch(In::value, next / p_.group, tile.first, keys, p_.value_width);
    if (p_.is_back) {
      fetch(In::gradient, next, tile.first, tile.count, p_.value_width);
    }
  }

  void place_dropout(QueryTile tile) {
    dropout_.dropped = *call_.input<float>(In::dropped);
    dropout_.kept_scale = *call_.input<float>(In::kept_scale);
    const std::int64_t origin =
        p_.draw_start.at(call_.first_row) + p_.drawn_heads.offset(tile.head);
    for (std::int64_t query = 0; query < p_.tile; ++query) {
      const std::int64_t first = origin + (tile.first + query) * p_.keys;
      const std::uint64_t key =
          derive_key(*call_.input<std::uint64_t>(In::seed), first / draw_period);
      dropout_.key_low[query] = static_cast<std::uint32_t>(key);
      dropout_.key_high[query] = static_cast<std::uint32_t>(key >> 32);
      dropout_.first[query] = static_cast<std::uint32_t>(first);
    }
  }

  const float* factors_of(const KeyBlock& block) {
    if (!p_.settings.has_dropout) {
      return nullptr;
    }
    simd::draw_factors(dropout_, block.first, block.count, p_.tile, work_.factors.data);
    return work_.factors.data;
  }

  /// Multiplies into the scores from `row` on, and fetches the bias.
  simd::ScoreBlock scores_of(QueryTile tile, const KeyBlock& block, std::int64_t row) {
    const Matrix<float> scores = work_.scores.from(row, 0);
    multiply(block.count, p_.tile, p_.width, work_.keys.from(block.first, 0), work_.turned_queries,
             scores, false);
    simd::ScoreBlock result{scores.data, block.count, p_.tile,
                            block.shown, fill_,       p_.settings.fill_takes_bias};
    if (p_.settings.has_bias) {
      const Matrix<const float> bias =
          p_.mask.bias.of(call_, tile.head).from(tile.first, block.first);
      if (p_.mask.bias.repeats()) {
        simd::spread(bias.data, bias.column_stride, block.count, work_.bias.data);
        result.bias = {work_.bias.data, spread_size, 0};
      } else {
        simd::copy_matrix(bias.transposed(), work_.bias, block.count, tile.count);
        result.bias = {work_.bias.data, p_.tile};
      }
    }
    return result;
  }

  void multiply(std::int64_t m, std::int64_t n, std::int64_t k, Matrix<float> a, Matrix<float> b,
                Matrix<float> c, bool adds) const {
    simd::multiply_dense({.m = m,
                          .n = n,
                          .k = k,
                          .a = to_read(a),
                          .b = to_read(b),
                          .c = c,
                          .accumulate = adds,
                          .packed = to_read(b)},
                         work_.product);
  }

  void scale_rows(Matrix<float> matrix, std::int64_t rows, Rows<float> factors) const {
    const std::array<Rows<float>, 2> operands{{{matrix.data, matrix.row_stride}, factors}};
    times_.over_rows(operands.data(), matrix.data, rows, matrix.row_stride);
  }

  const Problem& p_;
  const Call& call_;
  Workspace work_;
  Loop<float> times_ = loop_for<float>(Op::mul, float32);
  float fill_ = 0;
  Skips skips_ = Skips::all;
  float highest_skipped_ = 0;
  std::array<float, spread_size> scale_{};
  std::int64_t shared_ = -1;  // Whose keys and values are in the workspace.
  simd::DropoutRows dropout_{};
};

class Attention final : public Kernel {
 public:
  explicit Attention(const KernelSpec& spec)
      : p_(spec),
        tiles_(ceil_div(p_.queries, p_.tile)),
        tasks_(p_.is_back ? p_.heads / p_.group : p_.heads * tiles_),
        threads_(threads_for(p_.scores.numel() * (p_.width + p_.value_width), products_per_thread,
                             static_cast<int>(std::min<std::int64_t>(spec.threads, tasks_)))),
        thread_bytes_(Workspace(p_, nullptr).bytes) {
    scratch_bytes = threads_ * thread_bytes_;
  }

  void run(const Call& call) const override {
    const std::int64_t products = p_.scores.numel() * (p_.width + p_.value_width) / tasks_;
    parallel_balanced(threads_, tasks_, products, [&](int thread, Range tasks) {
      Worker worker(p_, call, call.scratch + thread * thread_bytes_);
      for (std::int64_t task = tasks.begin; task < tasks.end; ++task) {
        if (p_.is_back) {
          worker.backward(task);
          continue;
        }
        // Early and late tiles take turns, so that threads get equal shares of a causal head.
        const std::int64_t turn = task % tiles_;
        const std::int64_t first = (turn % 2 == 0 ? turn / 2 : tiles_ - 1 - turn / 2) * p_.tile;
        worker.forward({task / tiles_, first, std::min(p_.tile, p_.queries - first)});
      }
    });
  }

 private:
  Problem p_;
  std::int64_t tiles_;
  std::int64_t tasks_;
  int threads_;
  std::int64_t thread_bytes_;
};

}  // namespace

bool has_attention_kernel(const Layout& query) {
  constexpr std::int64_t least_queries = 6;  // Fewer leave most of a vector idle.
  return query.dtype == float32 && query.shape[query.rank() - 2] >= least_queries;
}

KernelPtr make_attention(const KernelSpec& spec) { return std::make_unique<Attention>(spec); }

}  // namespace tensorlite::detail::cpu
