// An update in two passes over all parameters, each thread taking the same slices in both. The
// first adds up the replicas' gradients and takes their norm; only if that is finite does the
// second change anything.

#include "backends/cpu/updater.h"

#include <chrono>
#include <cmath>
#include <limits>
#include <numeric>

#include "backends/cpu/isa.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

/// Parameters that are worth another thread, which is fewer if it has just computed some of them.
constexpr std::int64_t size_per_thread = 1 << 13;
constexpr std::int64_t size_per_replica = 1 << 10;
/// Threads take whole pieces. The norm adds up the pieces' squares in order, whoever took them.
constexpr std::int64_t piece = 1 << 10;

template <class T>
T* elements(std::byte* memory, std::int64_t first) {
  return memory != nullptr ? reinterpret_cast<T*>(memory) + first : nullptr;
}

template <class Function>
void with_real_type(DType dtype, Function function) {
  if (dtype == float32) {
    function(float{});
  } else {
    function(double{});
  }
}

class alignas(cache_line) CpuUpdater final : public Updater {
 public:
  UpdateResult apply(const Update& update) override {
    const FlushDenormals flush;
    std::int64_t size = 0;
    int replicas = 1;
    merged_.resize(std::max(merged_.size(), update.items.size()));
    starts_.resize(update.items.size() + 1);
    for (std::size_t index = 0; index < update.items.size(); ++index) {
      const UpdateItem& item = update.items[index];
      if (item.gradient.rows != nullptr) {
        with_real_type(item.dtype, [&]<class T>(T) { merge_rows<T>(item, merged_[index]); });
      }
      const std::int64_t own =
          item.gradient.rows != nullptr ? item.gradient.row_count * item.width : item.size;
      size += own;
      const std::int64_t end = starts_[index] + round_up(own, piece);
      if (starts_[index + 1] != end) {
        starts_[index + 1] = end;
      }
      replicas = std::max(replicas, item.gradient.values.count);
    }
    const int threads =
        threads_for(size, replicas > 1 ? size_per_replica : size_per_thread, update.threads);
    if (threads != threads_) {  // Otherwise left alone, so that other cores keep their copy.
      threads_ = threads;
    }
    const std::int64_t pieces = starts_.back() / piece;
    squares_.resize(pieces + threads * gap);

    using Clock = std::chrono::steady_clock;
    const Clock::time_point start = replicas > 1 ? Clock::now() : Clock::time_point();
    parallel(threads_, threads_, [this, &update](int thread) { gather(update, thread); });
    UpdateResult result;
    if (replicas > 1) {
      result.summing_seconds = std::chrono::duration<double>(Clock::now() - start).count();
    }
    double squares = 0;
    for (int thread = 0; thread < threads_; ++thread) {
      const Range own = share(pieces, threads_, thread);
      const double* const first = squares_.data() + thread * gap;
      squares = std::accumulate(first + own.begin, first + own.end, squares);
    }
    result.finite = std::isfinite(squares);
    if (result.finite) {
      const double scale =
          update.clip_norm ? std::min(*update.clip_norm / (std::sqrt(squares) + 1e-6), 1.0) : 1;
      parallel(threads_, threads_,
               [this, &update, scale](int thread) { change(update, scale, thread); });
    }
    return result;
  }

 private:
  /// A gradient given as rows, with each row once.
  struct MergedRows {
    std::vector<std::pair<std::int64_t, std::int64_t>> order;
    std::vector<std::int64_t> rows;
    Block values;
  };
  /// Keeps the threads' parts of `squares_` out of each other's cache lines.
  static constexpr std::int64_t gap = 2 * cache_line / sizeof(double);

  template <class T>
  static void merge_rows(const UpdateItem& item, MergedRows& merged) {
    const GradientView& gradient = item.gradient;
    merged.order.clear();
    for (std::int64_t position = 0; position < gradient.row_count; ++position) {
      merged.order.emplace_back(gradient.rows[position], position);
    }
    std::sort(merged.order.begin(), merged.order.end());
    merged.rows.clear();
    merged.rows.reserve(merged.order.size());
    merged.values.reserve(gradient.row_count * item.width * sizeof(T));
    for (const auto& [row, position] : merged.order) {
      const bool is_new = merged.rows.empty() || merged.rows.back() != row;
      if (is_new) {
        merged.rows.push_back(row);
      }
      T* const to = elements<T>(merged.values.data(), (std::ssize(merged.rows) - 1) * item.width);
      if (is_new) {
        std::fill_n(to, item.width, T{0});
      }
      const Addends& values = gradient.values;  // Several, if all the batch's rows use one index.
      for (int part = 0; part < values.count; ++part) {
        const T* const from =
            elements<T>(values.data + part * values.spacing, position * item.width);
        std::transform(to, to + item.width, from, to, std::plus());
      }
    }
  }

  /// A thread's slice of item `index`. The threads share out the parameters as if they lay end to
  /// end, which keeps most of them whole and the threads out of each other's way.
  [[nodiscard]] Range slice(std::size_t index, std::int64_t size, int thread) const {
    const Range own = share(starts_.back(), threads_, thread, piece);
    return {std::clamp<std::int64_t>(own.begin - starts_[index], 0, size),
            std::clamp<std::int64_t>(own.end - starts_[index], 0, size)};
  }

  /// Each thread leaves its slice of the sum in its own replica's memory.
  void gather(const Update& update, int thread) {
    for (std::size_t index = 0; index < update.items.size(); ++index) {
      const UpdateItem& item = update.items[index];
      const bool as_rows = item.gradient.rows != nullptr;
      const Addends values = as_rows ? Addends{merged_[index].values.data()} : item.gradient.values;
      const std::int64_t size = as_rows ? std::ssize(merged_[index].rows) * item.width : item.size;
      const Range range = slice(index, starts_[index + 1] - starts_[index], thread);
      with_real_type(item.dtype, [&]<class T>(T) {
        for (std::int64_t first = range.begin; first < range.end; first += piece) {
          squares_[(starts_[index] + first) / piece + thread * gap] =
              first < size
                  ? simd::gather_gradient(elements<T>(values.data, first), values.count,
                                          thread % values.count, values.spacing / sizeof(T),
                                          std::min(piece, size - first))
                  : 0;
        }
      });
    }
  }

  /// Goes backwards, to begin with the gradients that are still in the cache and end with the
  /// weights that the next step needs first.
  void change(const Update& update, double scale, int thread) const {
    const double limit = update.clip_value.value_or(std::numeric_limits<double>::infinity());
    for (std::size_t index = update.items.size(); index-- > 0;) {
      with_real_type(update.items[index].dtype, [&]<class T>(T) {
        change_item(update.items[index], index, static_cast<T>(scale), static_cast<T>(limit),
                    thread);
      });
    }
  }

  template <class T>
  void change_item(const UpdateItem& item, std::size_t index, T scale, T limit, int thread) const {
    const auto change_run = [&](std::int64_t first, const T* gradient, std::int64_t count) {
      simd::update<T>(item.rule,
                      {elements<T>(item.weights, first), gradient, elements<T>(item.first, first),
                       elements<T>(item.second, first), count, scale, limit});
    };
    Range range = slice(index, item.gradient.rows != nullptr ? 0 : item.size, thread);
    if (item.gradient.rows != nullptr && item.width > 0) {
      const Range own = share(item.size / item.width, threads_, thread);
      const std::vector<std::int64_t>& rows = merged_[index].rows;
      for (auto row = std::lower_bound(rows.begin(), rows.end(), own.begin);
           row != rows.end() && *row < own.end; ++row) {
        change_run(*row * item.width,
                   elements<T>(merged_[index].values.data(), (row - rows.begin()) * item.width),
                   item.width);
      }
      range = {own.begin * item.width, own.end * item.width};
    } else if (range.size() > 0) {
      const Addends& values = item.gradient.values;
      change_run(range.begin,
                 elements<T>(values.data + thread % values.count * values.spacing, range.begin),
                 range.size());
    }
    if (item.average != nullptr) {
      simd::move_average(elements<T>(item.average, range.begin),
                         elements<T>(item.weights, range.begin),
                         static_cast<T>(item.rule.average_rate), range.size());
    }
  }

  int threads_ = 0;
  std::vector<std::int64_t> starts_;
  std::vector<double> squares_;  // By piece.
  std::vector<MergedRows> merged_;
};

}  // namespace

std::unique_ptr<Updater> make_updater() { return std::make_unique<CpuUpdater>(); }

}  // namespace tensorlite::detail::cpu
