#pragma once

// Attention, a square tile of scores at a time. A block's threads form a square of 16 by 16, in
// which each row of threads has some rows of the tile to itself. One block makes each sum, in a
// fixed order, so a run repeats bit for bit.
//
// `Case` has the constants: Stored, the type of the queries; tile, width and value_width; and the
// flags of AttentionAttributes.

#include "backends/cuda/generated/attention_task.h"
#include "backends/cuda/generated/prelude.cuh"

namespace tensorlite::detail::cuda {

template <class Case>
class Attention {
 public:
  __device__ explicit Attention(const AttentionTask& task)
      : task_(task),
        scale_(*task.scale),
        fill_(Case::is_causal || Case::has_mask ? *task.fill : 0) {}

  /// A block for each tile of each head's queries, the latest first, as those see most.
  __device__ void forward() {
    const int first_query = first_query_of(blockIdx.x);
    choose_head(blockIdx.x % heads());
    load(queries_, task_.query, own_, first_query, task_.queries);
    float largest[side];
    float totals[side] = {};
    Sums<Case::value_width> sums = {};
#pragma unroll
    for (float& each : largest) {
      each = -infinity();
    }

    for (int first_key = 0; first_key < keys_seen(first_query); first_key += tile) {
      load_keys(first_key);
      float scores[side][side];
      multiply(queries_, keys_, scores);
#pragma unroll
      for (int i = 0; i < side; ++i) {
        const int query = first_query + row(i);
        float top = largest[i];
#pragma unroll
        for (int j = 0; j < side; ++j) {
          const int key = first_key + column(j);
          scores[i][j] = exists(query, key) ? score(scores[i][j], query, key) : -infinity();
          top = fmaxf(top, scores[i][j]);
        }
        top = across_lanes<Op::amax, 16>(top);
        const float base = top == -infinity() ? 0 : top;
        const float shrink = expf(largest[i] - base);
        largest[i] = top;
        totals[i] *= shrink;
#pragma unroll
        for (float& sum : sums[i]) {
          sum *= shrink;
        }
#pragma unroll
        for (int j = 0; j < side; ++j) {
          const float power = expf(scores[i][j] - base);
          totals[i] += power;
          scores[i][j] = power * dropout_factor(query, first_key + column(j));
        }
      }
      add_weighted(scores, values_, sums);
    }

#pragma unroll
    for (int i = 0; i < side; ++i) {
      const float total = across_lanes<Op::sum, 16>(totals[i]);
      const bool is_zero = Case::empty_is_zero && total == 0;
      const float inverse = is_zero ? 1 : 1 / total;
#pragma unroll
      for (float& sum : sums[i]) {
        sum *= inverse;
      }
      if (const int query = first_query + row(i); query < task_.queries && column(0) == 0) {
        statistics_of(query)[0] = is_zero ? 0 : largest[i];
        statistics_of(query)[1] = inverse;
      }
    }
    store<Case::value_width>(sums, 0, head_, first_query, task_.queries);
  }

  /// A block for each tile of keys, and then one for each tile of queries.
  __device__ void backward() {
    const unsigned shared_heads = heads() / task_.group;
    const unsigned for_keys = shared_heads * ((task_.keys + tile - 1) / tile);
    if (blockIdx.x < for_keys) {
      back_to_keys(blockIdx.x % shared_heads, static_cast<int>(blockIdx.x / shared_heads) * tile);
    } else {
      choose_head((blockIdx.x - for_keys) % heads());
      back_to_queries(first_query_of(blockIdx.x - for_keys));
    }
  }

 private:
  using Stored = typename Case::Stored;
  static constexpr int tile = Case::tile;
  static constexpr int side = tile / 16;  // Of a thread's part of a tile.

  /// Rows in shared memory, filled up with zeros. Their pitch keeps eight out of each other's
  /// banks.
  template <int Width>
  struct Rows {
    static constexpr int each = (Width + 15) / 16;                         // A thread's columns,
    static constexpr int run = each % 4 == 0 ? 4 : each % 2 == 0 ? 2 : 1;  // which lie in runs.
    static constexpr int pitch = 16 * each + 4;

    float* data;

    static __device__ int own_column(int n) { return (n / run * 16 + column(0)) * run + n % run; }
    [[nodiscard]] __device__ float* end() const { return data + tile * pitch; }
  };
  template <int Width>
  using Sums = float[side][Rows<Width>::each];

  static __device__ int row(int i) { return static_cast<int>(threadIdx.x / 16) * side + i; }
  static __device__ int column(int j) { return static_cast<int>(threadIdx.x % 16) + 16 * j; }

  [[nodiscard]] __device__ unsigned heads() const {
    return task_.sizes[0] * task_.sizes[1] * task_.sizes[2];
  }

  [[nodiscard]] __device__ int first_query_of(unsigned block) const {
    return ((task_.queries - 1) / tile - static_cast<int>(block / heads())) * tile;
  }

  __device__ void choose_head(unsigned head) {
    head_ = head;
    own_ = static_cast<int>(head % task_.sizes[2]);
    middle_ = static_cast<int>(head / task_.sizes[2] % task_.sizes[1]);
    outer_ = static_cast<int>(head / task_.sizes[2] / task_.sizes[1]);
  }

  template <class T>
  [[nodiscard]] __device__ const T& at(const AttentionTask::Operand& operand, int head,
                                       int position, int last) const {
    const std::int64_t* const strides = operand.strides;
    return static_cast<const T*>(
        operand.data)[outer_ * strides[0] + middle_ * strides[1] + head * strides[2] +
                      position * strides[3] + last * strides[4]];
  }

  [[nodiscard]] __device__ float* statistics_of(int query) const {
    return task_.statistics + 2 * (std::int64_t{head_} * task_.queries + query);
  }

  template <int Width>
  __device__ void load(Rows<Width> to, const AttentionTask::Operand& from, int head, int first,
                       int end) const {
    constexpr int padded = 16 * Rows<Width>::each;
#pragma unroll
    for (int turn = 0; turn < tile * padded / attention_threads; ++turn) {
      const int line = static_cast<int>((turn * attention_threads + threadIdx.x) / padded);
      const int place = static_cast<int>((turn * attention_threads + threadIdx.x) % padded);
      to.data[line * Rows<Width>::pitch + place] =
          first + line < end && place < Width
              ? converted<float>(at<Stored>(from, head, first + line, place))
              : 0;
    }
  }

  __device__ void load_keys(int first) const {
    __syncthreads();
    load(keys_, task_.key, own_ / task_.group, first, task_.keys);
    load(values_, task_.value, own_ / task_.group, first, task_.keys);
    __syncthreads();
  }

  /// With their gradients, and their two statistics and the sum of the output times its gradient.
  __device__ void load_queries(int first) const {
    load(queries_, task_.query, own_, first, task_.queries);
    load(gradients_, task_.gradient, own_, first, task_.queries);
#pragma unroll
    for (int i = 0; i < side; ++i) {
      const int query = first + row(i);
      float along = 0;
#pragma unroll
      for (int j = 0; j < Rows<Case::value_width>::each; ++j) {
        if (query < task_.queries && column(j) < Case::value_width) {
          along += converted<float>(at<Stored>(task_.gradient, own_, query, column(j))) *
                   converted<float>(at<Stored>(task_.output, own_, query, column(j)));
        }
      }
      const bool reads = query < task_.queries && column(0) < 2;
      const float statistic = reads ? statistics_of(query)[column(0)] : 0;
      along = across_lanes<Op::sum, 16>(along);
      if (column(0) < 3) {
        notes_[column(0) * tile + row(i)] = column(0) == 2 ? along : statistic;
      }
    }
  }

  template <int Width>
  __device__ void store(const Sums<Width>& sums, int result, unsigned head, int first,
                        int end) const {
    Stored* const to =
        static_cast<Stored*>(task_.results[result]) + (std::int64_t{head} * end + first) * Width;
#pragma unroll
    for (int i = 0; i < side; ++i) {
#pragma unroll
      for (int n = 0; n < Rows<Width>::each; ++n) {
        if (const int place = Rows<Width>::own_column(n); first + row(i) < end && place < Width) {
          to[row(i) * Width + place] = converted<Stored>(sums[i][n]);
        }
      }
    }
  }

  /// Each of the thread's rows of `a` with each of its columns, which are rows of `b`.
  template <int Width>
  static __device__ void multiply(Rows<Width> a, Rows<Width> b, float (&sums)[side][side]) {
#pragma unroll
    for (int at = 0; at < side * side; ++at) {
      sums[at / side][at % side] = 0;
    }
#pragma unroll 4
    for (int place = 0; place < Width; place += 4) {
      Run<float, 4> right[side];
#pragma unroll
      for (int j = 0; j < side; ++j) {
        right[j] = load_run<float, 4>(b.data + column(j) * Rows<Width>::pitch + place);
      }
#pragma unroll
      for (int i = 0; i < side; ++i) {
        const auto left = load_run<float, 4>(a.data + row(i) * Rows<Width>::pitch + place);
#pragma unroll
        for (int at = 0; at < 4 * side; ++at) {
          sums[i][at % side] += left.values[at / side] * right[at % side].values[at / side];
        }
      }
    }
  }

  /// Adds a tile of weights times `b`. The threads of a row hand each other theirs.
  template <int Width>
  __device__ void add_weighted(const float (&weights)[side][side], Rows<Width> b,
                               Sums<Width>& sums) const {
    using B = Rows<Width>;
    __syncwarp();
#pragma unroll
    for (int at = 0; at < side * side; ++at) {
      weights_.data[row(at / side) * Rows<tile>::pitch + column(at % side)] =
          weights[at / side][at % side];
    }
    __syncwarp();
#pragma unroll 2
    for (int first = 0; first < tile; first += 4) {
      Run<float, 4> left[side];
#pragma unroll
      for (int i = 0; i < side; ++i) {
        left[i] = load_run<float, 4>(weights_.data + row(i) * Rows<tile>::pitch + first);
      }
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int n = 0; n < B::each; n += B::run) {
          const auto right =
              load_run<float, B::run>(b.data + (first + k) * B::pitch + B::own_column(n));
#pragma unroll
          for (int at = 0; at < side * B::run; ++at) {
            sums[at / B::run][n + at % B::run] +=
                left[at / B::run].values[k] * right.values[at % B::run];
          }
        }
      }
    }
  }

  [[nodiscard]] __device__ bool exists(int query, int key) const {
    return query < task_.queries && key < task_.keys;
  }

  /// A causal tile of queries gives no weight to keys from here on.
  [[nodiscard]] __device__ int keys_seen(int first_query) const {
    const std::int64_t end = task_.query_offset + first_query + tile;
    return Case::is_causal && fill_ == -infinity() && end < task_.keys ? static_cast<int>(end)
                                                                       : task_.keys;
  }

  [[nodiscard]] __device__ bool is_hidden(int query, int key) const {
    return (Case::is_causal && key > task_.query_offset + query) ||
           (Case::has_mask && at<bool>(task_.mask, own_, query, key) == Case::true_hides);
  }

  [[nodiscard]] __device__ float score(float product, int query, int key) const {
    const float bias = Case::has_bias ? at<float>(task_.bias, own_, query, key) : 0;
    return is_hidden(query, key) ? fill_ + (Case::fill_takes_bias ? bias : 0)
                                 : fmaf(product, scale_, bias);
  }

  [[nodiscard]] __device__ float dropout_factor(int query, int key) const {
    if constexpr (Case::has_dropout) {
      const std::int64_t own = (std::int64_t{head_} * task_.queries + query) * task_.keys + key;
      const std::int64_t number =
          task_.first +
          (own < task_.run ? own : own / task_.run * task_.whole_run + own % task_.run);
      return uniform_element<float>(*task_.seed, number) < *task_.dropped ? 0 : *task_.kept_scale;
    } else {
      return 1;
    }
  }

  /// Turns the product of a query and a key into their weight, and that of the gradient and the
  /// value into the gradient of the first product.
  __device__ void derive(float& weight, float& slope, int first_query, int line, int key) const {
    const int query = first_query + line;
    if (!exists(query, key)) {
      weight = slope = 0;
      return;
    }
    const float share = expf(score(weight, query, key) - notes_[line]) * notes_[tile + line];
    const float factor = dropout_factor(query, key);
    weight = share * factor;
    slope = is_hidden(query, key) ? 0 : share * (slope * factor - notes_[2 * tile + line]) * scale_;
  }

  __device__ void back_to_queries(int first_query) const {
    load_queries(first_query);
    Sums<Case::width> sums = {};
    for (int first_key = 0; first_key < keys_seen(first_query); first_key += tile) {
      load_keys(first_key);
      float weights[side][side];
      float slopes[side][side];
      multiply(queries_, keys_, weights);
      multiply(gradients_, values_, slopes);
#pragma unroll
      for (int at = 0; at < side * side; ++at) {
        derive(weights[at / side][at % side], slopes[at / side][at % side], first_query,
               row(at / side), first_key + column(at % side));
      }
      add_weighted(slopes, keys_, sums);
    }
    store<Case::width>(sums, 0, head_, first_query, task_.queries);
  }

  /// Its tiles are transposed, so that a row of threads has its keys to itself.
  __device__ void back_to_keys(unsigned shared_head, int first_key) {
    choose_head(shared_head * task_.group);
    load(keys_, task_.key, own_ / task_.group, first_key, task_.keys);
    load(values_, task_.value, own_ / task_.group, first_key, task_.keys);
    Sums<Case::width> of_keys = {};
    Sums<Case::value_width> of_values = {};
    for (int member = 0; member < task_.group; ++member) {
      choose_head(shared_head * task_.group + member);
      for (int first_query = 0; first_query < task_.queries; first_query += tile) {
        if (keys_seen(first_query) <= first_key) {
          continue;
        }
        load_queries(first_query);
        __syncthreads();
        float weights[side][side];
        float slopes[side][side];
        multiply(keys_, queries_, weights);
        multiply(values_, gradients_, slopes);
#pragma unroll
        for (int at = 0; at < side * side; ++at) {
          derive(weights[at / side][at % side], slopes[at / side][at % side], first_query,
                 column(at % side), first_key + row(at / side));
        }
        add_weighted(weights, gradients_, of_values);
        add_weighted(slopes, queries_, of_keys);
        __syncthreads();
      }
    }
    store<Case::width>(of_keys, 1, shared_head, first_key, task_.keys);
    store<Case::value_width>(of_values, 2, shared_head, first_key, task_.keys);
  }

  const AttentionTask& task_;
  float scale_;
  float fill_;
  unsigned head_ = 0;  // Counted over all leading axes, and then along each.
  int outer_ = 0;
  int middle_ = 0;
  int own_ = 0;

  // Shared memory. The last two are for the gradients only.
  Rows<Case::width> queries_{shared_at<float>(0)};
  Rows<Case::width> keys_{queries_.end()};
  Rows<Case::value_width> values_{keys_.end()};
  Rows<tile> weights_{values_.end()};
  Rows<Case::value_width> gradients_{weights_.end()};
  float* notes_ = gradients_.end();
};

}  // namespace tensorlite::detail::cuda
