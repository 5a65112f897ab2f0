#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/elements.h"
#include "core/memory.h"
#include "core/row_tree.h"
#include "strategy/cluster/workers/mesh.h"

namespace tensorlite::detail {

/// What the workers meet for. They all have to come with the same.
struct Topic {
  std::string_view purpose;  // As in Peers.
  std::uint64_t fingerprint = 0;
};

struct Traffic {
  std::int64_t bytes_sent = 0;
  std::int64_t bytes_received = 0;
  std::vector<double> seconds_waited;  // By worker.
};

[[nodiscard]] std::string message_of_current_exception();

/// Collectives, which all workers call in the same order, from one thread at a time.
///
/// Each starts with a meeting, in which every worker tells every other its topic and size, or that
/// it has failed. So a worker that throws or goes astray is an Error for all at the same point,
/// after which the channel is still in step. Small payloads travel in the meeting itself.
///
/// Sums follow their Cut's tree, so all get the same bits, whatever the buckets and the workers
/// are.
class Channel {
 public:
  Channel(const Job& job, int lane)
      : job_(job), lane_(lane), traffic_{0, 0, std::vector<double>(job.workers.size())} {}
  /// From now on, "worker" means a place among `members`. `mesh` is null for only one.
  void seat(Mesh* mesh, const std::vector<int>& members);

  /// Given `wants`, by worker, only those get the bytes.
  [[nodiscard]] std::vector<std::string> gather(const Topic& topic, std::string_view bytes,
                                                std::vector<bool> wants = {});
  /// As in Exchange.
  void sum(const Topic& topic, const Cut* cut, std::byte* values, std::int64_t count, DType dtype);
  /// The first half of that: each worker gets only the sums of its own of the `runs`, which are by
  /// worker and make up an array.
  void scatter(const Topic& topic, const Cut& cut, std::byte* values,
               std::span<const RowRange> runs, DType dtype);
  /// The second half: each gives the others its own run of elements of `size` bytes. It has no
  /// meeting, so the workers have to be sure to come. Its bytes are not counted.
  void share(std::byte* values, std::span<const RowRange> runs, std::int64_t size);

  /// What rounding a sum took from the run of it that this worker added up.
  struct Lost {
    std::int64_t first = 0;
    std::span<const float> values;
  };
  /// Adds in float32, and sends only bfloat16. Overwrites `rounded`.
  [[nodiscard]] Lost sum(const Topic& topic, std::span<BFloat16> rounded, std::span<float> sums);

  /// The errors that all have had together. `on_error` is told of each.
  [[nodiscard]] std::int64_t shared_errors() const { return shared_errors_; }
  std::function<void(const std::string&)> on_error = [](const std::string& /*message*/) {};
  /// Counts one, and throws it.
  [[noreturn]] void fail_together(const std::string& message);
  /// Gives the others the exception that is being handled, at their next meeting, and throws as
  /// they do.
  void share_error();

  /// Every worker's answer to `question`. The others need not call this: they answer at their next
  /// meeting, whatever it is for, by `answer`.
  [[nodiscard]] std::vector<std::string> ask(std::uint64_t question);
  std::function<std::string(std::uint64_t question)> answer;

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  enum class Status : std::uint64_t { ready, failed, asking };
  struct Header;

  [[nodiscard]] std::string name(int worker) const { return job_.worker_name(members_[worker]); }
  [[nodiscard]] std::byte* letter(int worker) const;
  [[nodiscard]] const Header& header(int worker) const;
  [[nodiscard]] std::byte* enclosure(int worker) const;
  void swap_letters(Status status, const Topic& topic, std::span<const std::byte> payload);
  /// Returns the answers if this worker was asking.
  std::vector<std::string> meet(Status status, const Topic& topic,
                                std::span<const std::byte> payload);
  [[nodiscard]] int first_with(Status status) const;
  void check_failures();
  void check_topics();
  [[nodiscard]] std::vector<std::string> deliver(std::string_view own,
                                                 const std::vector<bool>& wants);
  void swap();
  void post_runs(std::byte* values, std::span<const RowRange> runs, std::int64_t size);
  /// Brings all workers' parts of this one's run here. Without `runs`, that is all `count`
  /// elements.
  [[nodiscard]] std::span<const Part> collect(const Topic& topic, const Cut& cut, std::byte* values,
                                              std::int64_t count, std::int64_t size,
                                              std::span<const RowRange> runs);
  /// None where it is quicker for each worker to add up everything.
  [[nodiscard]] std::vector<RowRange> runs_for(std::int64_t count, std::int64_t size) const;

  const Job& job_;
  int lane_;
  Mesh* mesh_ = nullptr;
  std::vector<int> members_;
  int index_ = 0;
  int count_ = 1;
  std::int64_t most_enclosed_ = 0;
  Block letters_;  // By worker: a Header, and then its payload if that is small.
  Block scratch_;
  std::vector<Transfer> transfers_;
  std::vector<Part> parts_;
  std::vector<float> widened_;
  std::vector<float> lost_;
  std::int64_t shared_errors_ = 0;
  Traffic traffic_;
};

}  // namespace tensorlite::detail
