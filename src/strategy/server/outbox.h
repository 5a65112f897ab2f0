#pragma once

#include <deque>

#include "optim/gradients.h"
#include "strategy/cluster/compression.h"
#include "strategy/server/session.h"

namespace tensorlite::detail::ps {

/// How a worker's float32 gradients are made smaller. Each worker compresses its own, alone.
struct Compression {
  Feedback feedback;
  std::int64_t rank = 0;  // PowerSGD's, or 0 for bfloat16.
};

/// Cuts one attempt's gradients into parts for the servers, and sends them. What it is given must
/// stay as it is until it has been sent. For one thread at a time.
class Outbox {
 public:
  /// `compression` may be null. `replaces` is as in Push.
  Outbox(const Session& session, std::int64_t attempt, Compression* compression,
         bool replaces = false)
      : session_(session),
        attempt_(attempt),
        compression_(compression),
        replaces_(replaces),
        queues_(session.client().servers()) {}

  /// Adds the sum over a subtree of the batch, or else a `carried` gradient. With compression, the
  /// subtree stands for all of the worker's rows.
  void add(std::int64_t entry, const Tensor& parameter, RowRange subtree, Blob values,
           bool is_carried);
  /// Adds some of the rows of a sparse gradient, which the servers add in the order given.
  void add_rows(std::int64_t entry, const Gradient& gradient, RowRange positions, bool is_carried);
  /// Memory that lasts for as long as the outbox does.
  [[nodiscard]] std::span<std::byte> room(std::int64_t bytes);
  void add_weights(std::int64_t entry, const Tensor& tensor);

  /// Sends all that it has.
  void flush();
  /// The same, and then waits for the other members, calling `meanwhile` now and then. Returns
  /// the sum of the squares of the summed gradient.
  /// `last` says how that is to be summed.
  [[nodiscard]] double finish(const Push& last, const std::function<void()>& meanwhile);

 private:
  struct Queue {
    std::deque<Part> parts;
    std::int64_t sent = 0;
  };

  [[nodiscard]] bool is_empty() const {
    return std::ranges::all_of(queues_, [](const Queue& queue) { return queue.parts.empty(); });
  }
  [[nodiscard]] Blob keep(const Tensor& tensor);
  [[nodiscard]] Blob keep(std::vector<std::byte> bytes);
  void add_dense(Part whole);
  void add_compressed(Part whole, const Tensor& parameter);
  void add_listed(Part part, int server, const Numbers& rows, Blob values);
  [[nodiscard]] Draft next_push(int server, const Push& settings);

  const Session& session_;
  std::int64_t attempt_;
  Compression* compression_;
  bool replaces_;
  std::vector<Queue> queues_;    // By server.
  std::vector<Tensor> tensors_;  // These two are what parts point into.
  std::vector<std::vector<std::byte>> buffers_;
};

}  // namespace tensorlite::detail::ps
