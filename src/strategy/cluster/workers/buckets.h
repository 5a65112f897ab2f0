#pragma once

#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <vector>

#include "strategy/cluster/compression.h"
#include "strategy/cluster/workers/group.h"

namespace tensorlite::detail {

/// Sums arrays over the workers, several at a time and in a fixed order, each bucket as soon as
/// all of its arrays have been computed.
class Buckets {
 public:
  struct Item {
    std::size_t parameter = 0;
    std::int64_t size = 0;
    DType dtype = float32;
    bool is_rounded = false;  // It travels as bfloat16, with the parameter's feedback.
    /// By worker: the elements whose sums it gets, which may overlap. Empty: each gets all.
    std::span<const RowRange> slices{};
  };

  /// Four milliseconds of a 1 Gbit link, beside which a bucket's round trips are small.
  static constexpr std::int64_t full_bytes = 1 << 19;
  /// Small items, such as biases, are often finished last. At the end of the list they share a
  /// bucket, and so neither hold up another nor cost round trips of their own.
  [[nodiscard]] static bool is_small(std::int64_t size) { return size < 1 << 14; }

  explicit Buckets(Feedback& feedback) : feedback_(feedback) {}
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;
  ~Buckets() { join(); }

  /// Starts afresh. The items should come in the order in which they will be computed. Without a
  /// `cut`, each worker's parts of an item travel as one.
  void plan(std::span<const Item> items, Piece piece, const std::optional<Cut>& cut);
  [[nodiscard]] std::size_t count() const { return buckets_.size(); }
  /// Any thread may call it, and only the first call for an item counts. The parts are only read,
  /// and have to stay until they are summed.
  void supply(std::size_t item, std::span<const Part> parts);

  /// Sums on this thread, once all items have been supplied.
  void sum(Channel& channel, const Topic& topic);
  /// Has the courier sum while the items come, until `join`. The topic has to last as long.
  void start(Group& group, const Topic& topic);
  /// Tells the courier that no more items will come, for it to tell the other workers.
  void give_up();
  /// Returns what the courier threw, if anything.
  std::exception_ptr join();

  /// Of the whole item, or of this worker's slice. Valid until the next plan.
  [[nodiscard]] std::byte* sum_of(std::size_t item) const {
    return memory_.data() + places_[item].offset;
  }

 private:
  struct Place {
    Item item;
    std::size_t bucket = 0;
    std::int64_t offset = 0;  // In bytes.
    std::optional<std::span<const Part>> parts{};
  };
  /// It has an array for each of the worker's subtrees. One of slices goes by worker, then by item.
  struct Bucket {
    std::size_t first = 0;  // Its items.
    std::size_t end = 0;
    std::int64_t size = 0;
    std::size_t missing = 0;
    std::int64_t offset = 0;
    std::vector<RowRange> runs{};  // By worker, if it has slices.
  };

  [[nodiscard]] std::span<Place> places_of(const Bucket& bucket) {
    return std::span(places_).subspan(bucket.first, bucket.end - bucket.first);
  }
  void lay_out(Bucket& bucket, int workers);
  void fill(const Bucket& bucket);
  void sum_rounded(const Bucket& bucket, Channel& channel, const Topic& topic);

  int worker_ = 0;
  Feedback& feedback_;
  std::optional<Cut> cut_;
  std::vector<RowRange> subtrees_;
  std::vector<Place> places_;
  std::vector<Bucket> buckets_;
  Block memory_;
  std::vector<BFloat16> rounded_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool has_given_up_ = false;
  std::shared_future<void> sent_;
};

}  // namespace tensorlite::detail
