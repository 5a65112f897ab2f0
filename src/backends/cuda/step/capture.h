#pragma once

#include <deque>
#include <optional>

#include "backends/cuda/step/buckets.h"
#include "backends/cuda/step/marks.h"
#include "backends/cuda/step/replica.h"
#include "backends/cuda/step/script.h"
#include "backends/cuda/step/update.h"

namespace tensorlite::detail::cuda {

/// Everything about a run that its graphs freeze.
struct Addresses {
  struct OfReplica {
    std::byte* workspace = nullptr;
    std::vector<std::byte*> values;  // By root, for the inputs.

    friend bool operator==(const OfReplica&, const OfReplica&) = default;
  };
  struct OfLane {
    Status* status = nullptr;
    std::byte* rules = nullptr;
    std::byte* destinations = nullptr;  // Of the kept values.
    std::vector<std::byte*> targets;    // Of the assignments.
    std::vector<PlacedItem> items;

    friend bool operator==(const OfLane&, const OfLane&) = default;
  };

  std::vector<OfReplica> replicas;
  std::vector<OfLane> lanes;
  int loss = -1;  // Among the kept values.
  std::int64_t loss_offset = 0;
  bool has_exchange = false;
  bool is_timed = false;

  friend bool operator==(const Addresses&, const Addresses&) = default;
};

/// The graphs of a program's replicas for one set of addresses: their units in step with each
/// other, the sums between them, the update and the handing out of what is kept.
class Capture {
 public:
  Capture(Site& site, const std::deque<Replica>& replicas, const Buckets& buckets,
          Addresses addresses, const Bindings& bindings);

  [[nodiscard]] const Addresses& addresses() const { return addresses_; }
  void run(const Bindings& bindings);

 private:
  /// What a lane launches after the replicas' units.
  struct End {
    Ending ending;
    DeviceBlock deliveries;
    std::optional<UpdatePlan> update;
    std::vector<KernelPtr> assignments;
  };
  /// Of arrays that all replicas have.
  struct Sum {
    std::vector<std::byte*> from;  // By replica. The result is in the `to` of each lane's first.
    std::vector<std::byte*> to;
    Layout layout;
    std::vector<KernelPtr> adders;  // By lane, for those with several replicas.
  };

  [[nodiscard]] End prepare_end(std::size_t lane, const Bindings& bindings);
  [[nodiscard]] Sum prepare_sum(std::vector<std::byte*> from, std::vector<std::byte*> to,
                                std::int64_t count, DType dtype) const;
  [[nodiscard]] std::vector<Sum> prepare_all_sums() const;
  [[nodiscard]] std::vector<Sum> prepare_buckets(const Buckets& buckets) const;

  /// Lets a lane whose work begins with a tile kernel receive its batch in that kernel.
  void open_with_tiles();
  /// Takes a replica on to `unit`, or to its next Op::all_sum.
  void advance(std::size_t index, std::size_t unit);
  void add_on_host(std::size_t index, std::size_t unit);
  void sum_within_lanes(const Sum& sum);
  void sum_across_lanes(const Sum& sum, bool on_side);
  void all_sum(const Sum& sum);
  void finish(std::size_t lane);
  /// If the step is timed, these name the work since the last mark: of one replica, or every lane.
  void mark(std::size_t replica, const Lap& lap);
  void mark_lanes(const char* name);

  Site* site_;
  const std::deque<Replica>* replicas_;
  Addresses addresses_;
  std::vector<Replica::Binding> bindings_;
  std::vector<End> ends_;
  std::vector<std::size_t> next_units_;
  // They, and no kernel of its own, find gradients that are not finite.
  bool replicas_check_ = false;
  std::optional<Marks> marks_;
  Script script_;
};

}  // namespace tensorlite::detail::cuda
