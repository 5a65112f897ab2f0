#include <algorithm>
#include <climits>
#include <cmath>
#include <cub/block/block_reduce.cuh>

#include "backends/cuda/device.cuh"
#include "backends/cuda/step/ends.h"
#include "backends/cuda/step/mail.cuh"

namespace tensorlite::detail::cuda {
namespace {

constexpr int receive_threads = 256;
using BlockSum = cub::BlockReduce<double, chunk_threads>;

template <class AnyMail>
__global__ void __launch_bounds__(receive_threads) receive(const __grid_constant__ AnyMail mail) {
  deliver(mail);
}

constexpr int totals_width = 32;
constexpr int totals_lanes = 16;

template <class T>
__device__ void add_parts(const Totals::Sum& sum, T* shared) {
  const int at = static_cast<int>(blockIdx.x * totals_width + threadIdx.x);
  T total = 0;
#pragma unroll 8
  for (auto part = static_cast<int>(threadIdx.y); at < sum.size && part < sum.parts;
       part += totals_lanes) {
    total += reinterpret_cast<const T*>(sum.from + part * sum.spacing)[at];
  }
  shared[threadIdx.y * totals_width + threadIdx.x] = total;
  __syncthreads();
  if (threadIdx.y == 0 && at < sum.size) {
    for (int lane = 1; lane < totals_lanes; ++lane) {
      total += shared[lane * totals_width + threadIdx.x];
    }
    reinterpret_cast<T*>(sum.to)[at] = total;
  }
}

__global__ void __launch_bounds__(totals_width* totals_lanes)
    add_totals(const __grid_constant__ Totals totals) {
  __shared__ std::int64_t shared[totals_width * totals_lanes];
  const Totals::Sum& sum = totals.sums[blockIdx.y];
  if (static_cast<int>(blockIdx.x) * totals_width >= sum.size) {
    return;
  }
  if (sum.is_integer) {
    add_parts(sum, shared);
  } else {
    add_parts(sum, reinterpret_cast<float*>(shared));
  }
}

__device__ FaultKind fault_of_loss(const Ending& ending) {
  if (ending.loss == nullptr) {
    return FaultKind::none;
  }
  const double loss =
      ending.loss_dtype == float32 ? *reinterpret_cast<const float*>(ending.loss)
      : ending.loss_dtype == float64
          ? *reinterpret_cast<const double*>(ending.loss)
          : __uint_as_float(unsigned{*reinterpret_cast<const std::uint16_t*>(ending.loss)} << 16);
  return std::isnan(loss)   ? FaultKind::nan_loss
         : std::isinf(loss) ? FaultKind::infinite_loss
                            : FaultKind::none;
}

template <class T>
__device__ T gradient_at(const Chunk& chunk, std::int64_t at) {
  T total = 0;
#pragma unroll 16
  for (int part = 0; part < chunk.parts; ++part) {
    total += reinterpret_cast<const T*>(chunk.gradient + part * chunk.spacing)[at];
  }
  return total;
}

__global__ void __launch_bounds__(chunk_threads) check_gradients(const Ending ending) {
  __shared__ BlockSum::TempStorage storage;
  double squares = 0;
  if (static_cast<int>(blockIdx.x) < ending.chunk_count) {
    const Chunk chunk = ending.chunks[blockIdx.x];
    for (int index = threadIdx.x; index < chunk.count; index += blockDim.x) {
      const std::int64_t at = chunk.begin + index;
      const double value =
          chunk.is_double ? gradient_at<double>(chunk, at) : gradient_at<float>(chunk, at);
      squares += value * value;
    }
  }
  const bool is_finite =
      std::isfinite(squares) && (ending.signal == nullptr || *ending.signal == 0);
  if (!is_finite || (blockIdx.x == 0 && threadIdx.x == 0)) {
    const FaultKind kind = fault_of_loss(ending);
    if (kind != FaultKind::none || !is_finite) {
      raise(ending.status, {kind != FaultKind::none ? kind : FaultKind::gradient_not_finite});
    }
  }
  if (ending.squares != nullptr) {
    const double total = BlockSum(storage).Sum(squares);
    if (threadIdx.x == 0) {
      ending.squares[blockIdx.x] = total;
    }
  }
}

__global__ void __launch_bounds__(chunk_threads) find_scale(const Ending ending) {
  __shared__ BlockSum::TempStorage storage;
  double squares = 0;
  for (int index = threadIdx.x; index < ending.chunk_count; index += blockDim.x) {
    squares += ending.squares[index];
  }
  const double total = BlockSum(storage).Sum(squares);
  if (threadIdx.x == 0) {
    if (!std::isfinite(total)) {
      raise(ending.status, {FaultKind::gradient_not_finite});
    }
    ending.squares[ending.chunk_count] = fmin(ending.clip_norm / (sqrt(total) + 1e-6), 1.0);
  }
}

/// The new weight. The state is changed on the way.
template <class T>
__device__ T updated(const UpdateRule& rule, T weight, T gradient, T* first, T* second) {
  const auto first_decay = static_cast<T>(rule.first_decay);
  if (rule.weight_decay != 0) {
    gradient += weight * static_cast<T>(rule.weight_decay);
  }
  T step = gradient;
  if (rule.kind == UpdateRule::Kind::adam) {
    step = *first = *first * first_decay + gradient * static_cast<T>(1 - rule.first_decay);
  }
  if (rule.kind != UpdateRule::Kind::sgd) {
    const T squares = *second = *second * static_cast<T>(rule.second_decay) +
                                gradient * static_cast<T>(rule.second_gain) * gradient;
    step /= std::sqrt(squares) * static_cast<T>(rule.second_scale) + static_cast<T>(rule.epsilon);
  }
  if (rule.kind != UpdateRule::Kind::adam && first != nullptr) {
    const T momentum = *first = *first * first_decay + step;
    step = rule.nesterov ? momentum * first_decay + step : momentum;
  }
  return weight * static_cast<T>(rule.weight_factor) - step * static_cast<T>(rule.rate);
}

template <class T>
__device__ void update_chunk(const Ending& ending, const Chunk& chunk) {
  const UpdateRule rule = ending.rules[chunk.rule];
  const T scale = ending.scale != nullptr ? static_cast<T>(*ending.scale) : T{1};
  const auto limit = static_cast<T>(ending.clip_value);
  for (int index = threadIdx.x; index < chunk.count; index += blockDim.x) {
    const std::int64_t at = chunk.begin + index;
    std::int64_t place = at;
    if (chunk.rows != nullptr) {
      const std::int64_t position = at / chunk.width;
      if (chunk.leaders[position] != position) {
        continue;
      }
      place = chunk.rows[position] * chunk.width + at % chunk.width;
    }
    const auto element = [place](std::byte* array) {
      return array != nullptr ? reinterpret_cast<T*>(array) + place : nullptr;
    };
    T weight = *element(chunk.weights);
    if (chunk.gradient != nullptr) {
      const T gradient = gradient_at<T>(chunk, at) * scale;
      weight = *element(chunk.weights) = updated(rule, weight,
                                                 gradient < -limit  ? -limit
                                                 : gradient > limit ? limit
                                                                    : gradient,
                                                 element(chunk.first), element(chunk.second));
    }
    if (T* const average = element(chunk.average)) {
      *average += (weight - *average) * static_cast<T>(rule.average_rate);
    }
  }
}

__global__ void __launch_bounds__(chunk_threads) finish(const Ending ending) {
  if (const int index = static_cast<int>(blockIdx.x) - ending.chunk_count; index >= 0) {
    const Delivery delivery = ending.deliveries[index];
    copy_bytes(ending.destinations[delivery.index] + delivery.offset, delivery.from, delivery.bytes,
               threadIdx.x, blockDim.x);
    return;
  }
  const Chunk chunk = ending.chunks[blockIdx.x];
  const int is_faulty = ending.status->is_faulty;
  if (const FaultKind kind = fault_of_loss(ending); kind != FaultKind::none) {
    if (blockIdx.x == 0 && threadIdx.x == 0) {
      // The loss says more than a gradient that the fused rows found before it was known.
      Fault& report = *ending.status->report;
      if (is_faulty != 0 && report.step == ending.status->step &&
          report.kind == FaultKind::gradient_not_finite) {
        report.kind = kind;
      }
      raise(ending.status, {kind});
    }
  } else if (is_faulty == 0 && chunk.is_double) {
    update_chunk<double>(ending, chunk);
  } else if (is_faulty == 0) {
    update_chunk<float>(ending, chunk);
  }
}

enum class Pass : std::uint8_t { clear, claim, read };

__global__ void find_leaders(Pass pass, const std::int64_t* rows, std::int64_t count, int* owners,
                             std::int64_t table_rows, std::int64_t* leaders, Status* status) {
  const std::int64_t position = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (position >= count) {
    return;
  }
  const std::int64_t row = rows[position];
  if (row < 0 || row >= table_rows) {  // The lookup may have been another GPU's.
    raise(status, {FaultKind::index_out_of_range, Op::take_rows, {row, table_rows}});
    leaders[position] = position;
  } else if (pass == Pass::clear) {
    owners[row] = INT_MAX;
  } else if (pass == Pass::claim) {
    atomicMin(&owners[row], static_cast<int>(position));
  } else {
    leaders[position] = owners[row];
  }
}

__global__ void poison(const Status* status, std::byte* value, bool is_double, bool else_zero) {
  if (status->is_faulty != 0 && is_double) {
    *reinterpret_cast<double*>(value) = NAN;
  } else if (status->is_faulty != 0) {
    *reinterpret_cast<float*>(value) = NAN;
  } else if (else_zero) {
    *reinterpret_cast<float*>(value) = 0;
  }
}

}  // namespace

void launch_receive(const Mail& mail, bool is_small, int blocks, cudaStream_t stream) {
  const Grid grid{static_cast<unsigned>(blocks), receive_threads};
  if (is_small) {
    SmallMail small{mail.status, mail.step, mail.used, mail.upstream};
    std::copy_n(mail.words, mail.used, small.words);
    launch(receive<SmallMail>, grid, stream, small);
  } else {
    launch(receive<Mail>, grid, stream, mail);
  }
}

void launch_check(const Ending& ending, cudaStream_t stream) {
  launch(check_gradients, {static_cast<unsigned>(std::max(ending.chunk_count, 1)), chunk_threads},
         stream, ending);
  if (ending.squares != nullptr) {
    launch(find_scale, {1, chunk_threads}, stream, ending);
  }
}

void launch_finish(const Ending& ending, cudaStream_t stream) {
  if (const int blocks = ending.chunk_count + ending.delivery_count; blocks > 0) {
    launch(finish, {static_cast<unsigned>(blocks), chunk_threads}, stream, ending);
  }
}

void launch_find_leaders(const std::int64_t* rows, std::int64_t count, int* owners,
                         std::int64_t table_rows, std::int64_t* leaders, Status* status,
                         cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((count + chunk_threads - 1) / chunk_threads);
  for (const Pass pass : {Pass::clear, Pass::claim, Pass::read}) {
    launch(find_leaders, {blocks, chunk_threads}, stream, pass, rows, count, owners, table_rows,
           leaders, status);
  }
}

void launch_totals(const Totals& totals, int count, cudaStream_t stream) {
  const int largest =
      std::max_element(totals.sums, totals.sums + count, [](const auto& a, const auto& b) {
        return a.size < b.size;
      })->size;
  const dim3 blocks((largest + totals_width - 1) / totals_width, count);
  launch(add_totals, {blocks, {totals_width, totals_lanes}}, stream, totals);
}

void launch_poison(const Status* status, std::byte* value, bool is_double, bool else_zero,
                   cudaStream_t stream) {
  launch(poison, {1, 1}, stream, status, value, is_double, else_zero);
}

}  // namespace tensorlite::detail::cuda
