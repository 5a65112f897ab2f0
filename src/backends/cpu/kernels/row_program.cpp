// Runs row programs and lone elementwise ops. A tile of rows goes through all the steps, one loop
// for each, while it is in the first-level cache.

#include "backends/cpu/balance.h"
#include "backends/cpu/kernels/column_sums.h"
#include "backends/cpu/kernels/loops.h"
#include "backends/cpu/kernels/random.h"
#include "backends/cpu/kernels/row_product.h"
#include "core/elements.h"

namespace tensorlite::detail::cpu {
namespace {

template <class T, class Stored>
void read(const Walk& walk, const std::byte* memory, std::int64_t first, std::int64_t count,
          T* to) {
  const std::int64_t stride = walk.stride();
  walk.for_runs(first, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
    const Stored* const from = reinterpret_cast<const Stored*>(memory) + offset;
    if (stride == 0) {
      std::fill_n(to + done, length, convert<T>(*from));
    } else if (stride == 1) {
      std::transform(from, from + length, to + done, [](Stored x) { return convert<T>(x); });
    } else {
      for (std::int64_t index = 0; index < length; ++index) {
        to[done + index] = convert<T>(from[index * stride]);
      }
    }
  });
}

template <class T, class Stored>
void write(const Walk& walk, std::byte* memory, std::int64_t first, std::int64_t count,
           const T* from) {
  const std::int64_t stride = walk.stride();
  walk.for_runs(first, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
    Stored* const to = reinterpret_cast<Stored*>(memory) + offset;
    if (stride == 1) {
      std::transform(from + done, from + done + length, to, [](T x) { return convert<Stored>(x); });
    } else {
      for (std::int64_t index = 0; index < length; ++index) {
        to[index * stride] = convert<Stored>(from[done + index]);
      }
    }
  });
}

template <class T>
class RowKernel final : public Kernel {
 public:
  explicit RowKernel(const KernelSpec& spec)
      : inputs_(spec.inputs.size()), outputs_(spec.later.size() + 1), draws_(spec.draws) {
    plan_rows(spec, plan_);
    for (const Move& move : plan_.moves) {
      loops_.push_back(move.kind == Move::Kind::compute ? loop_of(move) : Loop<T>());
    }
    for (const Constant& constant : plan_.constants) {
      constant_dtypes_.push_back(spec.inputs[constant.input].dtype);
    }
    const std::int64_t work = plan_.rows * plan_.width * ceil_div(plan_.cost, 2);
    threads_ = threads_for(work, elements_per_thread, spec.threads);
    if (plan_.head) {
      product_ = std::make_unique<RowProduct>(spec, plan_);
      band_rows_ = product_->band_rows();
      threads_ = band_rows_ > 0 ? product_->threads() : threads_;
      memo_bytes = product_->memo_bytes();
    }
    if (!plan_.column_sums.empty()) {
      order_ = {plan_.rows, spec.tree};
    }
    grain_ = round_up(ceil_div(cache_line, plan_.width), band_rows_ > 0 ? product_tile_rows : 1);
    units_ = plan_.column_sums.empty() ? ceil_div(plan_.rows, grain_) : order_.chains();
    threads_ = threads_for(units_, 1, threads_);
    products_ = (work * (products_per_thread / elements_per_thread) +
                 (band_rows_ > 0 ? plan_.rows * product_->products_per_row() : 0)) /
                std::max<std::int64_t>(units_, 1);

    // The blocks of the column sums, any whole product, and then each thread's own.
    sum_size_ = round_up(order_.chains() * plan_.width, cache_line);
    whole_ = std::ssize(plan_.column_sums) * sum_size_ * sizeof(T);
    const std::int64_t product_bytes =
        product_ ? round_up(product_->scratch_bytes(), cache_line) : 0;
    own_ = whole_ + (band_rows_ > 0 ? 0 : product_bytes);
    slots_ = round_up((Spot::first_operand + inputs_ + outputs_) * sizeof(T*), cache_line);
    band_ = slots_ + plan_.slot_elements * sizeof(T);
    thread_bytes_ = band_ + (band_rows_ > 0 ? product_bytes : 0);
    scratch_bytes = own_ + threads_ * thread_bytes_;
  }

  void run(const Call& call) const override {
    void* const product = product_ && band_rows_ == 0
                              ? product_->multiply_whole(call, call.scratch + whole_)
                              : nullptr;
    if (plan_.moves.empty()) {
      return;
    }
    SmallVector<bool, 64> has_begun;
    has_begun.resize(threads_);
    parallel_balanced(threads_, units_, products_, [&](int thread, Range units) {
      run_rows(call, rows_of(units), !std::exchange(has_begun[thread], true),
               static_cast<T*>(product), call.scratch + own_ + thread * thread_bytes_);
    });
    if constexpr (is_float) {
      for (std::size_t sum = 0; sum < plan_.column_sums.size(); ++sum) {
        float* const blocks = blocks_of(call, sum);
        order_.fold(plan_.width, blocks, simd::add_halves<float>);
        std::copy_n(blocks, plan_.width,
                    reinterpret_cast<float*>(call.result(plan_.column_sums[sum])));
      }
    }
  }

 private:
  static constexpr std::int64_t product_tile_rows = 6;
  static constexpr bool is_float = std::is_same_v<T, float>;

  struct Tile {
    T** bases;
    std::int64_t first;
    std::int64_t rows;

    [[nodiscard]] T* at(const Spot& spot) const {
      return bases[spot.base] + spot.offset + first * spot.advance;
    }
    [[nodiscard]] Rows<T> rows_at(const Spot& spot) const {
      return {at(spot), spot.row_stride, spot.step};
    }
  };

  static Loop<T> loop_of(const Move& move) {
    if constexpr (is_float) {
      if (move.inner != Op::copy) {
        return simd::loop_for_pair(move.inner, move.op, move.is_second);
      }
    }
    return loop_for<T>(move.op, move.dtype);
  }

  [[nodiscard]] Range rows_of(Range units) const {
    if (plan_.column_sums.empty()) {
      return {units.begin * grain_, std::min(units.end * grain_, plan_.rows)};
    }
    return {order_.first_row(units.begin), order_.first_row(units.end)};
  }

  [[nodiscard]] T* blocks_of(const Call& call, std::size_t sum) const {
    return reinterpret_cast<T*>(call.scratch) + sum * sum_size_;
  }

  T** set_up(const Call& call, std::byte* scratch) const {
    T** const bases = reinterpret_cast<T**>(scratch);
    bases[Spot::slots] = reinterpret_cast<T*>(scratch + slots_);
    for (std::size_t index = 0; index < inputs_ + outputs_; ++index) {
      bases[Spot::first_operand + index] =
          reinterpret_cast<T*>(index < inputs_ ? call.inputs[index] : call.result(index - inputs_));
    }
    for (std::size_t index = 0; index < plan_.constants.size(); ++index) {
      const Constant& constant = plan_.constants[index];
      const T number = with_element_type(constant_dtypes_[index], [&]<class Stored>(Stored) {
        return convert<T>(*call.input<Stored>(constant.input));
      });
      spread(&number, 1, bases[Spot::slots] + constant.offset);
    }
    return bases;
  }

  void run_rows(const Call& call, Range range, bool is_first, T* product,
                std::byte* scratch) const {
    T** const bases = set_up(call, scratch);
    for (std::int64_t band = range.begin; band < range.end;) {
      const std::int64_t end = band_rows_ > 0 ? std::min(band + band_rows_, range.end) : range.end;
      std::int64_t origin = 0;  // The row at `product`.
      if constexpr (is_float) {
        if (band_rows_ > 0) {
          product = product_->multiply_band(call, band, end - band, is_first && band == range.begin,
                                            scratch + band_);
          origin = band;
        }
      }
      for (std::int64_t first = band; first < end; first += plan_.tile_rows) {
        bases[Spot::product] =
            product != nullptr ? product + (first - origin) * plan_.width : nullptr;
        run_tile(call, {bases, first, std::min(plan_.tile_rows, end - first)});
      }
      band = end;
    }
  }

  void run_tile(const Call& call, const Tile tile) const {
    const Loop<T>* loop = loops_.data();
    for (const Move& move : plan_.moves) {
      if (move.kind == Move::Kind::compute) {
        std::array<Rows<T>, 3> operands;
        for (int index = 0; index < move.operands; ++index) {
          operands[index] = tile.rows_at(move.from[index]);
        }
        loop->over_rows(operands.data(), tile.at(move.to), move.is_flat ? 1 : tile.rows,
                        move.is_flat ? tile.rows * move.width : move.width);
      } else if (move.kind == Move::Kind::spread) {
        spread(tile.at(move.from[0]), tile.rows, tile.at(move.to));
      } else if (move.kind == Move::Kind::read || move.kind == Move::Kind::write) {
        transfer(call, move, tile);
      } else if constexpr (is_float) {
        run_float_move(call, move, tile);
      }
      ++loop;
    }
  }

  static void spread(const T* values, std::int64_t count, T* out) {
    if constexpr (is_float) {
      simd::spread(values, 1, count, out);
    } else {
      for (std::int64_t index = 0; index < count; ++index) {  // Their loops read the first alone.
        out[index * spread_size] = values[index];
      }
    }
  }

  void transfer(const Call& call, const Move& move, const Tile tile) const {
    const Walk& walk = plan_.walks[move.number];
    const std::int64_t first = tile.first * move.width;
    const std::int64_t count = tile.rows * move.width;
    with_element_type(move.dtype, [&]<class Stored>(Stored) {
      if (move.kind == Move::Kind::read) {
        read<T, Stored>(walk, call.inputs[move.operand], first, count, tile.at(move.to));
      } else {
        write<T, Stored>(walk, call.result(move.operand), first, count, tile.at(move.from[0]));
      }
    });
  }

  void run_float_move(const Call& call, const Move& move, const Tile tile) const requires is_float {
    const Rows<float> in = tile.rows_at(move.from[0]);
    if (move.kind == Move::Kind::reduce) {
      simd::reduce_rows(move.op, in, tile.at(move.to), tile.rows, move.width);
    } else if (move.kind == Move::Kind::sum_columns) {
      order_.add(in, tile.first, tile.rows, move.width, blocks_of(call, move.number),
                 simd::add_rows);
    } else if (move.kind == Move::Kind::softmax) {
      simd::softmax(in, tile.at(move.to), tile.rows, move.width, move.op == Op::log_softmax);
    } else {
      fill_uniform(*call.input<std::uint64_t>(move.operand),
                   draws_[move.number].at(call.first_row) + tile.first * move.width,
                   tile.at(move.to), tile.rows * move.width);
    }
  }

  std::size_t inputs_;
  std::size_t outputs_;
  SmallVector<DrawStart, 1> draws_;
  RowPlanning plan_;
  ColumnSums order_;
  SmallVector<Loop<T>, 3> loops_;  // By move.
  SmallVector<DType, 3> constant_dtypes_;
  std::unique_ptr<RowProduct> product_;
  std::int64_t band_rows_ = 0;
  std::int64_t grain_ = 1;
  std::int64_t units_ = 1;  // That threads share out: `grain_` rows, or a chain of the column sums.
  std::int64_t products_ = 0;  // As many multiplications take as long as a unit.
  int threads_ = 1;
  std::int64_t sum_size_ = 0;
  // Offsets in bytes: in the scratch memory, and then in a thread's own.
  std::int64_t whole_ = 0;
  std::int64_t own_ = 0;
  std::int64_t slots_ = 0;
  std::int64_t band_ = 0;
  std::int64_t thread_bytes_ = 0;
};

/// A lone op on one thread whose operands are plain arrays or numbers needs no plan. Else null.
template <class T>
KernelPtr make_one_loop(const KernelSpec& spec) {
  const std::int64_t size = spec.output.numel();
  const auto is_plain = [size](const Layout& layout) {
    return layout.dtype == dtype_of<T> &&
           (layout.numel() == 1 || (layout.numel() == size && layout.is_contiguous()));
  };
  if (spec.rows != nullptr || !is_plain(spec.output) ||
      !std::ranges::all_of(spec.inputs, is_plain) ||
      threads_for(size * ceil_div(definition(spec.op).cost, 2), elements_per_thread, spec.threads) >
          1) {
    return nullptr;
  }
  std::array<bool, 3> is_number{};
  std::ranges::transform(spec.inputs, is_number.begin(),
                         [size](const Layout& layout) { return layout.numel() != size; });
  return kernel_from([size, is_number, count = spec.inputs.size(),
                      loop = loop_for<T>(spec.op, dtype_of<T>)](const Call& call) {
    std::array<std::array<T, spread_size>, 3> numbers;
    std::array<Rows<T>, 3> operands;
    for (std::size_t index = 0; index < count; ++index) {
      operands[index] = {call.input<T>(index)};
      if (is_number[index]) {
        numbers[index].fill(*call.input<T>(index));
        operands[index] = {numbers[index].data(), 0, 0};
      }
    }
    loop.over_rows(operands.data(), call.output_as<T>(), 1, size);
  });
}

}  // namespace

KernelPtr make_row_program(const KernelSpec& spec) {
  return with_compute_type(arithmetic_of(spec), [&]<class T>(T) -> KernelPtr {
    KernelPtr kernel = make_one_loop<T>(spec);
    return kernel ? std::move(kernel) : std::make_unique<RowKernel<T>>(spec);
  });
}

}  // namespace tensorlite::detail::cpu
