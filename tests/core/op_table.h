#pragma once

// The table of ops. Each row has a reference in plain float64 loops, and op_test.cpp checks every
// row's values, derivatives and row rule. A new op adds a row.

#include <tensorlite/core/ops.h>

#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace tensorlite::test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

using Index = Shape;

/// Calls `visit` with each position of `shape`, in row-major order.
inline void for_each_index(const Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index;
  index.resize(shape.size(), 0);
  for (std::int64_t left = shape.numel(); left > 0; --left) {
    visit(index);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) {
      index[axis] = 0;
    }
  }
}

/// What references compute with: row-major values, with no kernel behind them.
struct Array {
  Shape shape;
  std::vector<double> values;

  static Array generate(const Shape& shape, const std::function<double(const Index&)>& value) {
    Array result{shape, {}};
    for_each_index(shape, [&](const Index& index) { result.values.push_back(value(index)); });
    return result;
  }
  /// Broadcasts: `index` may have more axes, and any position on an axis of size 1.
  [[nodiscard]] std::size_t offset(const Index& index) const {
    const std::int64_t* position = index.end() - shape.size();
    std::int64_t flat = 0;
    for (const std::int64_t size : shape) {
      flat = flat * size + (size == 1 ? 0 : *position);
      ++position;
    }
    return flat;
  }
  double operator[](const Index& index) const { return values.at(offset(index)); }
};

using Arrays = std::vector<Array>;
using Tensors = std::vector<Tensor>;

inline Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) {
    std::swap(a, b);
  }
  for (std::size_t axis = 0; axis < b.size(); ++axis) {
    std::int64_t& size = a[a.size() - b.size() + axis];
    size = size == 1 ? b[axis] : size;
  }
  return a;
}

/// Where an input's random values come from.
struct Domain {
  enum class Kind : std::uint8_t { value, index, mask };
  double low = -3;
  double high = 3;
  Kind kind = Kind::value;  ///< Only values take the dtype under test and have gradients.
};

inline Domain indices_below(double count) { return {0, count, Domain::Kind::index}; }
inline constexpr Domain mask{0, 2, Domain::Kind::mask};

/// The result's dtype, given that of the values.
enum class Gives : std::uint8_t {
  same,
  floating,  ///< float32 for integers.
  total,     ///< int64 for integers.
  flags,     ///< bool.
  positions  ///< int64.
};

enum class Specials : std::uint8_t {
  none,
  planted,  ///< One NaN or infinity among ordinary values.
  crossed   ///< Every combination of extreme values, for an elementwise op.
};

struct OpCase {
  std::string name{};
  std::function<Tensor(const Tensors&)> call{};
  std::function<Array(const Arrays&)> reference{};
  std::vector<std::vector<Shape>> shapes{};  ///< Sets of input shapes. The first is small.
  std::vector<Domain> domains{};             ///< By input; missing ones are the default.
  Gives gives = Gives::same;
  bool takes_integers = true;
  bool differentiable = true;
  Specials specials = Specials::planted;
  /// The size of the terms that may cancel in a result, which scales the absolute error allowed.
  double cancellation = 0;
};

using OpTable = std::vector<OpCase>;

void add_elementwise_ops(OpTable& table);
void add_reductions(OpTable& table);
void add_shape_ops(OpTable& table);
void add_arranging_ops(OpTable& table);

}  // namespace tensorlite::test
