#pragma once

#include "backends/cpu/kernels/multiplier.h"
#include "backends/cpu/kernels/row_plan.h"

namespace tensorlite::detail::cpu {

/// The product with which a row program begins. If its weight stays in the cache, each thread
/// multiplies a band of rows at a time and then takes those through the other steps. Otherwise the
/// whole product comes first.
class RowProduct : public Pooled {
 public:
  RowProduct(const KernelSpec& spec, const RowPlanning& plan);

  /// The rows of a band, or 0 if it is multiplied whole.
  [[nodiscard]] std::int64_t band_rows() const { return band_rows_; }
  /// The threads that are worth it for bands.
  [[nodiscard]] int threads() const { return threads_; }
  /// The multiplications for each row of a band.
  [[nodiscard]] std::int64_t products_per_row() const { return shape_.n * shape_.k; }
  /// For each thread with bands, or else for all.
  [[nodiscard]] std::int64_t scratch_bytes() const { return scratch_bytes_; }
  [[nodiscard]] std::int64_t memo_bytes() const { return whole_ ? whole_->memo_bytes : 0; }

  // These return the first row that they have made.
  float* multiply_whole(const Call& call, std::byte* scratch) const;
  float* multiply_band(const Call& call, std::int64_t first, std::int64_t rows, bool is_first,
                       std::byte* scratch) const;

 private:
  void choose_bands(const KernelSpec& product, const RowPlanning& plan);

  ProductHead head_;
  std::size_t operands_;
  KernelPtr whole_;
  Product<float> shape_;  // These are for bands.
  Multiplier<float> multiply_;
  std::int64_t band_rows_ = 0;
  int threads_ = 1;
  std::int64_t result_bytes_ = 0;  // At the start of the scratch memory.
  std::int64_t scratch_bytes_ = 0;
};

}  // namespace tensorlite::detail::cpu
