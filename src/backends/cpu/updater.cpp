// An update in two passes over all parameters, each thread taking the same slices in both. The
// first adds up the replicas' gradients and takes their norm, and the second changes the weights.

#include "backends/cpu/updater.h"

#include <limits>

#include "backends/cpu/isa.h"
#include "backends/cpu/merged_rows.h"
#include "backends/cpu/parts.h"
#include "backends/cpu/simd/simd.h"
#include "backends/cpu/thread_pool.h"

namespace tensorlite::detail::cpu {
namespace {

/// Parameters that are worth another thread, which is fewer if it has just computed some of them.
constexpr std::int64_t size_per_thread = 1 << 13;
constexpr std::int64_t size_per_replica = 1 << 10;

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
  ExactSum measure(const Update& update) override {
    const FlushDenormals flush;
    bool has_parts = false;
    merged_.resize(std::max(merged_.size(), update.items.size()));
    starts_.resize(update.items.size() + 1);
    for (std::size_t index = 0; index < update.items.size(); ++index) {
      const UpdateItem& item = update.items[index];
      if (item.rows) {
        merged_[index].merge(*item.rows, item.gradient, item.dtype, item.width,
                             {item.first_row, item.size / std::max<std::int64_t>(item.width, 1)});
      }
      const std::int64_t end =
          starts_[index] + (item.rows ? std::ssize(merged_[index].rows) * item.width : item.size);
      if (starts_[index + 1] !=
          end) {  // Otherwise left alone, so that other cores keep their copy.
        starts_[index + 1] = end;
      }
      has_parts = has_parts || item.parts.size() > 1;
    }
    const int threads =
        threads_for(starts_.back(), has_parts ? size_per_replica : size_per_thread, update.threads);
    if (threads != threads_) {
      threads_ = threads;
      squares_.resize(threads);
    }
    parallel(threads_, threads_, [this, &update](int thread) { gather(update, thread); });
    ExactSum total;
    for (const Squares& own : squares_) {
      total += own.exact;
    }
    return total;
  }

  void apply(const Update& update, double scale) override {
    const FlushDenormals flush;
    parallel(threads_, threads_,
             [this, &update, scale](int thread) { change(update, scale, thread); });
  }

 private:
  struct alignas(2 * cache_line) Squares {
    ExactSum exact;
  };

  /// A thread's whole pieces of item `index`. The threads share out the gradients as if they lay
  /// end to end, which keeps most of them whole and the threads out of each other's way.
  [[nodiscard]] Range slice(const UpdateItem& item, std::size_t index, int thread) const {
    const Range own = share(starts_.back(), threads_, thread);
    const auto edge = [&](std::int64_t at) {
      const std::int64_t within = std::max<std::int64_t>(at - starts_[index], 0);
      return std::min(round_up(within, item.piece), starts_[index + 1] - starts_[index]);
    };
    return {edge(own.begin), edge(own.end)};
  }

  /// Where a thread has its slice of a gradient: if that is in parts, in its own replica's memory.
  [[nodiscard]] std::byte* sum_of(const UpdateItem& item, std::size_t index, int thread) const {
    return item.rows            ? merged_[index].values.data()
           : item.parts.empty() ? item.gradient
                                : item.parts[thread * item.parts.size() / threads_].values;
  }

  void gather(const Update& update, int thread) {
    Squares& squares = squares_[thread];
    squares.exact = {};
    for (std::size_t index = 0; index < update.items.size(); ++index) {
      const UpdateItem& item = update.items[index];
      const Range range = slice(item, index, thread);
      with_real_type(item.dtype, [&]<class T>(T) {
        for (std::int64_t first = range.begin; first < range.end; first += item.piece) {
          T* const sum = elements<T>(sum_of(item, index, thread), first);
          const std::int64_t count = std::min(item.piece, range.end - first);
          if (item.parts.size() > 1) {
            add_parts(item.parts, item.dtype, {first, count}, reinterpret_cast<std::byte*>(sum));
          }
          if (item.is_in_norm) {
            squares.exact.add(simd::sum_of_squares(sum, count));
          }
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
    Range range = item.rows ? Range{0, 0} : slice(item, index, thread);
    if (item.rows && item.width > 0) {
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
      change_run(range.begin, elements<T>(sum_of(item, index, thread), range.begin), range.size());
    }
    if (item.average != nullptr) {
      simd::move_average(elements<T>(item.average, range.begin),
                         elements<T>(item.weights, range.begin),
                         static_cast<T>(item.rule.average_rate), range.size());
    }
  }

  int threads_ = 0;
  std::vector<std::int64_t> starts_;
  std::vector<Squares> squares_;  // By thread.
  std::vector<MergedRows> merged_;
};

}  // namespace

std::unique_ptr<Updater> make_updater() { return std::make_unique<CpuUpdater>(); }

}  // namespace tensorlite::detail::cpu
