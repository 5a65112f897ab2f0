#include "backends/cuda/generated/source.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "core/fail.h"
#include "core/ops/op.h"

namespace tensorlite::detail::cuda {
namespace {

std::string rounded(const std::string& value, DType arithmetic, DType dtype) {
  // The other conversions happen only on the way to memory.
  return dtype == boolean || (dtype == bfloat16 && arithmetic == float32)
             ? text("converted<{}>(converted<{}>({}))", type_name(arithmetic), type_name(dtype),
                    value)
             : value;
}

}  // namespace

std::string_view type_name(DType dtype) {
  constexpr std::array<std::string_view, dtype_table.size()> names{
      "float", "double", "BFloat16Bits", "std::int32_t", "std::int64_t", "bool", "std::uint8_t"};
  return names.at(static_cast<std::size_t>(dtype));
}

std::string_view index_type(std::int64_t most) {
  return most < std::int64_t{1} << 31 ? "unsigned" : "std::uint64_t";
}

Walk::Walk(const Shape& sizes, const Shape& strides) {
  for (std::size_t axis = sizes.size(); axis-- > 0;) {
    if (!sizes_.empty() && strides[axis] == strides_.back() * sizes_.back()) {
      sizes_.back() *= sizes[axis];
    } else if (sizes[axis] != 1) {
      sizes_.push_back(sizes[axis]);
      strides_.push_back(strides[axis]);
    }
  }
}

std::string Walk::offset(std::string_view index) const {
  std::string sum;
  std::int64_t inner = 1;
  for (std::size_t axis = 0; axis < sizes_.size(); inner *= sizes_[axis++]) {
    if (strides_[axis] != 0) {
      sum += text("{}{}", sum.empty() ? "" : " + ", index);
      sum += inner > 1 ? text(" / {}U", inner) : "";
      sum += axis + 1 < sizes_.size() ? text(" % {}U", sizes_[axis]) : "";
      sum += strides_[axis] > 1 ? text(" * {}U", strides_[axis]) : "";
    }
  }
  return sum.empty() ? "0" : sum;
}

bool Walk::is_contiguous() const { return sizes_.empty() || strides_ == Shape{1}; }

bool Walk::has_runs(std::int64_t length) const {
  return !sizes_.empty() && strides_[0] == 1 && sizes_[0] % length == 0 &&
         std::all_of(strides_.begin() + 1, strides_.end(),
                     [length](std::int64_t stride) { return stride % length == 0; });
}

std::string formula(Op op, DType arithmetic, DType dtype, std::span<const std::string> operands) {
  const auto operand = [&](std::size_t index) {
    return operands[std::min(index, operands.size() - 1)];
  };
  return rounded(op == Op::copy
                     ? operands[0]
                     : text("scalar::stored(scalar::{}_of<scalar::Number<{}>>({}, {}, {}))",
                            name_of(op), type_name(arithmetic), operand(0), operand(1), operand(2)),
                 arithmetic, dtype);
}

std::string formula_check(Op op, DType arithmetic, std::span<const std::string> operands) {
  const bool can_fail = op == Op::floor_divide || op == Op::remainder || op == Op::pow;
  return can_fail && arithmetic == int64 ? text("check_integers(status, Op::{}, {}, {});\n",
                                                name_of(op), operands[0], operands[1])
                                         : "";
}

std::string indented(const std::string& lines) {
  std::istringstream in(lines);
  std::string out;
  std::size_t depth = 1;
  for (std::string line; std::getline(in, line);) {
    depth -= line.starts_with('}') ? 1 : 0;
    out += std::string(line.starts_with('#') ? 0 : 2 * depth, ' ') + line + '\n';
    depth += line.ends_with('{') ? 1 : 0;
  }
  return out;
}

}  // namespace tensorlite::detail::cuda
