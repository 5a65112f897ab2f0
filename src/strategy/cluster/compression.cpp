#include "strategy/cluster/compression.h"

#include <tensorlite/core/creation.h>
#include <tensorlite/core/ops.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/isa.h"
#include "backends/cpu/parts.h"
#include "backends/cpu/simd/low_rank.h"
#include "core/fail.h"
#include "core/raw_bytes.h"
#include "core/state_check.h"
#include "core/tensor_impl.h"
#include "core/thread_state.h"

namespace tensorlite::detail {
namespace {

constexpr std::int64_t format_version = 1;
constexpr const char* version_name = "strategy.feedback.version";

std::string residual_name(std::size_t index) {
  return text("strategy.feedback.{}.residuals", index);
}
std::string basis_name(std::size_t index) { return text("strategy.feedback.{}.basis", index); }

/// GPUs compress by ordinary ops. On the CPU, those would pass over the matrix twice as often.
bool is_for_gpu(const Tensor& tensor) { return is_gpu(this_thread.gpu) || is_gpu(tensor.device()); }

const float* to_read(const Tensor& tensor) {
  return reinterpret_cast<const float*>(bytes_to_read(tensor).data());
}
float* to_write(const Tensor& tensor) {
  return reinterpret_cast<float*>(bytes_to_write(tensor).data());
}

double dot(std::span<const double> a, std::span<const double> b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Gram and Schmidt's method on the rows of `matrix`. A row that adds no direction becomes zero,
/// or with `refill` a fixed random one. NaN spreads, so that the step is refused.
Tensor orthonormal_rows(const Tensor& matrix, bool refill) {
  constexpr double least_share = 1e-10;  // Of a row's squares. Less is rounding error.
  const std::int64_t width = matrix.size(1);
  std::vector<double> values = matrix.to_vector<double>();
  const auto row_at = [&](std::int64_t row) {
    return std::span(values).subspan(row * width, width);
  };
  for (std::int64_t index = 0; index < matrix.size(0); ++index) {
    const std::span<double> row = row_at(index);
    for (std::int64_t i = refill && dot(row, row) == 0 ? 0 : width; i < width; ++i) {
      row[i] = uniform_double(derive_key(width, index), i) - 0.5;
    }
    const double before = dot(row, row);
    for (std::int64_t earlier = 0; earlier < index; ++earlier) {
      const std::span<const double> other = row_at(earlier);
      const double overlap = dot(row, other);
      std::ranges::transform(row, other, row.begin(),
                             [=](double x, double y) { return x - overlap * y; });
    }
    const double after = dot(row, row);
    const double scale = after <= least_share * before ? 0 : 1 / std::sqrt(after);
    std::ranges::transform(row, row.begin(), [=](double x) { return x * scale; });
  }
  Tensor result = empty(matrix.shape());
  std::ranges::copy(values, result.data<float>());
  return result.to(matrix.device());
}

}  // namespace

void add_for_compression(std::span<const Part> parts, DType dtype, std::int64_t count,
                         std::byte* sum) {
  const cpu::FlushDenormals flush;
  std::copy_n(parts[0].values, count * element_size(dtype), sum);
  for (const Part& part : parts.subspan(1)) {
    cpu::add_halves(dtype, sum, part.values, sum, count);
  }
}

Feedback::Feedback(const std::vector<Tensor>& parameters, std::int64_t rank)
    : slots_(parameters.size()), rank_(rank) {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].shape = parameters[index].shape();
  }
}

void Feedback::round(std::size_t index, std::span<const float> gradient,
                     std::span<BFloat16> rounded) {
  const PlainOps plain;
  Slot& slot = slots_[index];
  if (!slot.residual.defined()) {
    slot.residual = zeros(slot.shape);
  }
  slot.next_residual = slot.next_residual.defined() ? slot.next_residual : empty(slot.shape);
  slot.is_used = true;
  const auto* const residual = slot.residual.data<const float>();
  auto* const next = slot.next_residual.data<float>();
  for (std::size_t i = 0; i < gradient.size(); ++i) {
    const float value = gradient[i] + residual[i];
    rounded[i] = convert<BFloat16>(value);
    next[i] = value - convert<float>(rounded[i]);
  }
}

void Feedback::add_lost(std::size_t index, std::int64_t first, std::span<const float> lost) {
  float* const next = slots_[index].next_residual.data<float>() + first;
  std::transform(lost.begin(), lost.end(), next, next, std::plus());
}

Shape Feedback::basis_shape(const Slot& slot) const {
  return {rank_, std::accumulate(slot.shape.begin() + 1, slot.shape.end(), std::int64_t{1},
                                 std::multiplies())};
}

bool Feedback::has_low_rank(std::size_t index) const {
  const Slot& slot = slots_[index];
  if (slot.shape.size() < 2) {
    return false;
  }
  const std::int64_t columns = basis_shape(slot)[1];
  return 2 * rank_ * (slot.shape[0] + columns) < slot.shape[0] * columns;
}

Tensor Feedback::left(std::size_t index, const Tensor& gradient) {
  const PlainOps plain;
  Slot& slot = slots_[index];
  slot.is_used = true;
  slot.residual =
      (slot.residual.defined() ? slot.residual : zeros(slot.shape)).to(gradient.device());
  const Tensor basis =
      orthonormal_rows(slot.basis.defined() ? slot.basis : zeros(basis_shape(slot)), true)
          .to(gradient.device());
  if (is_for_gpu(gradient)) {
    slot.next_residual = gradient + slot.residual;
    return linear(slot.next_residual.reshape({slot.shape[0], -1}), basis);
  }
  slot.next_residual = slot.next_residual.defined() ? slot.next_residual : empty(slot.shape);
  Tensor factor = empty({slot.shape[0], rank_});
  cpu::simd::add_and_find_left({slot.shape[0], basis.size(1), rank_},
                               to_read(gradient.contiguous()), to_read(slot.residual),
                               to_write(slot.next_residual), to_read(basis), to_write(factor));
  return factor;
}

Tensor Feedback::right(std::size_t index, const Tensor& summed_left) {
  const PlainOps plain;
  Slot& slot = slots_[index];
  const Tensor matrix = slot.next_residual.reshape({slot.shape[0], -1});
  const Tensor rows = orthonormal_rows(summed_left.t(), false).to(matrix.device());
  slot.directions = rows.t().contiguous();
  if (is_for_gpu(matrix)) {
    Tensor factor = matmul(rows, matrix);
    matrix -= matmul(slot.directions, factor);
    return factor;
  }
  const cpu::simd::LowRank size{matrix.size(0), matrix.size(1), rank_};
  Tensor factor = empty(basis_shape(slot));
  cpu::simd::find_right(size, to_read(matrix), to_read(slot.directions), to_write(factor));
  cpu::simd::multiply_factors(size, to_read(slot.directions), to_read(factor), true,
                              to_write(matrix));
  return factor;
}

Tensor Feedback::finish(std::size_t index, const Tensor& summed_right) {
  const PlainOps plain;
  Slot& slot = slots_[index];
  slot.next_basis = summed_right.to(slot.directions.device()).clone();
  if (is_for_gpu(slot.directions)) {
    return matmul(slot.directions, slot.next_basis).reshape(slot.shape);
  }
  Tensor sum = empty(slot.shape);
  cpu::simd::multiply_factors({slot.shape[0], slot.next_basis.size(1), rank_},
                              to_read(slot.directions), to_read(slot.next_basis), false,
                              to_write(sum));
  return sum;
}

const Tensor& Feedback::directions(std::size_t index) const { return slots_[index].directions; }

void Feedback::commit() {
  for (Slot& slot : slots_) {
    if (slot.is_used) {
      std::swap(slot.residual, slot.next_residual);
      slot.basis = slot.next_basis;
    }
  }
  discard();
}

void Feedback::discard() {
  for (Slot& slot : slots_) {
    slot.is_used = false;
  }
}

StateDict Feedback::own_state() const {
  const PlainOps plain;
  StateDict state{{version_name, tensor({format_version}, {})}};
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (slots_[index].residual.defined()) {
      state[residual_name(index)] = slots_[index].residual.to(Device()).clone();
    }
    if (slots_[index].basis.defined()) {
      state[basis_name(index)] = slots_[index].basis.to(Device()).clone();
    }
  }
  return state;
}

StateDict Feedback::joined(const std::vector<StateDict>& workers) {
  const PlainOps plain;
  StateDict state;
  for (const StateDict& worker : workers) {
    state.insert(worker.begin(), worker.end());
  }
  for (auto& entry : state) {
    if (entry.first.ends_with(".residuals")) {
      std::vector<Tensor> each;
      each.reserve(workers.size());
      for (const StateDict& worker : workers) {
        each.push_back(worker.contains(entry.first) ? worker.at(entry.first)
                                                    : zeros_like(entry.second));
      }
      entry.second = stack(each);
    }
  }
  return state;
}

bool Feedback::is_in(const StateDict& state) { return state.contains(version_name); }

void Feedback::check_fits(const StateDict& state) const {
  StateCheck check("Trainer", state);
  if (is_in(state) && check.count(version_name) > format_version) {
    fail("Trainer: the saved error feedback has a newer format than {}. Upgrade tensorlite.",
         format_version);
  }
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    if (state.contains(residual_name(index))) {
      Shape shape = slots_[index].shape;
      shape.insert_at(0, -1);
      check.tensor(residual_name(index), shape, float32);
    }
    if (state.contains(basis_name(index))) {
      check.tensor(basis_name(index), {-1, -1}, float32);
    }
  }
}

void Feedback::load(const StateDict& state, int worker, int workers) {
  const PlainOps plain;
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    Slot& slot = slots_[index];
    slot.residual = slot.next_residual = slot.basis = slot.next_basis = {};
    if (const auto saved = state.find(residual_name(index)); saved != state.end()) {
      slot.residual = zeros(slot.shape);
      for (std::int64_t writer = worker; writer < saved->second.size(0); writer += workers) {
        slot.residual += saved->second[writer].to(Device());
      }
    }
    // With another rank, the iteration starts afresh.
    const auto saved = state.find(basis_name(index));
    if (saved != state.end() && has_low_rank(index) && saved->second.shape() == basis_shape(slot)) {
      slot.basis = saved->second.clone();
    }
  }
}

}  // namespace tensorlite::detail
