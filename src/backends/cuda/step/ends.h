#pragma once

// The kernels at both ends of a step: the first takes in what differs from run to run, and the
// last ones check the gradients, update the weights and hand out the results.

#include <cuda_runtime_api.h>
#include <tensorlite/core/dtype.h>

#include <cstddef>
#include <cstdint>

#include "backends/cuda/step/mail.h"
#include "core/update_rule.h"

namespace tensorlite::detail::cuda {

using SmallMail = BasicMail<60>;

/// With `is_small`, the kernel's argument is a SmallMail, which a Mail begins with.
void launch_receive(const Mail& mail, bool is_small, int blocks, cudaStream_t stream);

inline constexpr int chunk_threads = 256;

/// One block's part of the update.
struct Chunk {
  std::byte* weights = nullptr;
  std::byte* first = nullptr;
  std::byte* second = nullptr;
  std::byte* average = nullptr;
  const std::byte* gradient = nullptr;  // Null: only the average moves.
  std::int64_t spacing = 0;             // In bytes, between the gradient's `parts`.
  /// For a gradient of rows: their numbers, and for each the first position with the same number,
  /// which holds their sum.
  const std::int64_t* rows = nullptr;
  const std::int64_t* leaders = nullptr;
  std::int64_t width = 0;
  std::int64_t begin = 0;  // Among the gradient's elements.
  int count = 0;
  int parts = 1;
  int rule = 0;
  bool is_double = false;
};

/// One block's part of a kept value, on its way to `destinations[index]`.
struct Delivery {
  const std::byte* from = nullptr;
  std::int64_t offset = 0;
  int bytes = 0;
  int index = 0;
};

struct Ending {
  Status* status = nullptr;
  const Chunk* chunks = nullptr;
  int chunk_count = 0;
  const UpdateRule* rules = nullptr;
  const std::byte* loss = nullptr;  // Null: there is none to check.
  DType loss_dtype = float32;
  const float* signal = nullptr;  // If there is one, NaN after a fault on another GPU.
  double* squares = nullptr;  // With `clip_norm`: one for each chunk, then the gradients' scale.
  const double* scale = nullptr;
  double clip_norm = 0;
  double clip_value = 0;
  const Delivery* deliveries = nullptr;
  int delivery_count = 0;
  std::byte* const* destinations = nullptr;
};

/// Raises a fault unless the loss and all gradients are finite, and finds the scale that clips
/// them.
void launch_check(const Ending& ending, cudaStream_t stream);
/// Makes the deliveries and, unless there is a fault or the loss is not finite, the update.
void launch_finish(const Ending& ending, cudaStream_t stream);

/// Sets `leaders` as Chunk has them. `owners` is scratch memory,
/// one for each of the table's rows.
void launch_find_leaders(const std::int64_t* rows, std::int64_t count, int* owners,
                         std::int64_t table_rows, std::int64_t* leaders, Status* status,
                         cudaStream_t stream);

/// Sums that blocks have left in parts, of float32 or int64.
struct Totals {
  static constexpr int most = 96;

  struct Sum {
    std::byte* to;
    const std::byte* from;
    std::int64_t spacing;  // In bytes.
    int parts;
    int size;
    bool is_integer;
  };

  Sum sums[most];
};

/// Adds up the first `count`.
void launch_totals(const Totals& totals, int count, cudaStream_t stream);

/// Makes `*value` NaN if there is a fault, which a sum then carries to the other GPUs.
void launch_poison(const Status* status, std::byte* value, bool is_double, bool else_zero,
                   cudaStream_t stream);

}  // namespace tensorlite::detail::cuda
