#pragma once

#include <condition_variable>
#include <map>
#include <mutex>

#include "core/update.h"
#include "strategy/server/gradient_sum.h"

namespace tensorlite::detail::ps {

/// One server's share of a session's weights, buffers and optimizer state. Gradients wait here
/// until their attempt is applied, so that one which comes to nothing changes nothing.
///
/// Any threads may call it. It throws Error for a request that does not fit, and returns replies.
class Store {
 public:
  Store(const Create& request, int server, int servers, int threads);

  /// What the weights and the optimizer's state take.
  [[nodiscard]] std::int64_t bytes() const { return bytes_; }

  void write(const Segment& segment, Blob values);
  [[nodiscard]] Message read(const Read& request);
  [[nodiscard]] Message read_rows(std::int64_t entry, std::span<const std::int64_t> rows);
  [[nodiscard]] Message read_sum(const ReadSum& request);
  void freeze(int worker, const Array& array, bool drops);
  [[nodiscard]] Summed push(int worker, const Message& message);
  void apply(const Apply& request);
  void drop_snapshots_of(int worker);

 private:
  using Bytes = std::vector<std::byte>;
  using Sums = std::map<std::int64_t, Gradient>;  // By entry.
  using Terms = std::map<std::int64_t, std::vector<const Part*>>;

  struct Pushed {
    std::vector<Part> parts;
    Message message;  // Which they point into.
  };
  using Pushes = std::map<std::int64_t, Pushed>;  // By sequence.
  /// A worker's latest attempt.
  struct Staged {
    std::int64_t attempt = 0;
    Pushes pushes{};
    bool is_whole = false;
    Summed summed{};
  };
  /// An attempt that has been summed and not applied.
  struct Prepared {
    Sums sums;
    std::vector<Pushed> weights;
    Pushes replacements{};
  };
  struct Snapshot {
    int worker;
    std::int64_t entry;
    Bytes values;
  };

  [[nodiscard]] const Stripe& stripe_at(std::int64_t entry) const;
  [[nodiscard]] Bytes& values_of(const Array& array);
  [[nodiscard]] std::span<std::byte> find(const Segment& segment);
  void prepare(const Push& request);
  static void sort_out(const Pushes& pushes, Prepared& prepared, Terms& terms, Terms& carried);
  /// Without its rule and its state.
  [[nodiscard]] UpdateItem item_for(std::int64_t entry, const Gradient& sum) const;
  [[nodiscard]] int threads_for(const Update& update) const;
  void update(const Apply& request, const Sums& sums);

  int server_;
  int threads_;
  std::int64_t parameters_;
  Numbers kept_;
  double initial_second_;
  std::int64_t bytes_ = 0;
  std::vector<Stripe> stripes_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::array<Bytes, slot_count>> arrays_;  // The optimizer's are made at first use.
  std::map<std::uint64_t, Snapshot> snapshots_;
  std::map<std::int64_t, Staged> staged_;      // By worker.
  std::map<std::int64_t, Prepared> prepared_;  // By attempt.
  Sums accumulated_;
  std::unique_ptr<Updater> updater_;
};

}  // namespace tensorlite::detail::ps
