#include "transformers/reference.h"

#include <tensorlite/core/creation.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace tensorlite::test::reference {

namespace {

using Vector = std::vector<double>;

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Empty if the layer has none.
Vector bias_of(const StateDict& state, const std::string& name) {
  return state.contains(name) ? state.at(name).to_vector<double>() : Vector();
}

/// `count` outputs, from the rows of `weight` and the elements of `bias` that start at these.
Matrix affine(const Matrix& x, const Matrix& weight, const Vector& bias, std::size_t count,
              std::size_t first_row = 0, std::size_t first_bias = 0) {
  Matrix y(x.size(), Vector(count));
  for (std::size_t i = 0; i < x.size(); ++i) {
    for (std::size_t j = 0; j < count; ++j) {
      y[i][j] = dot(x[i], weight[first_row + j]) + (bias.empty() ? 0 : bias[first_bias + j]);
    }
  }
  return y;
}

Matrix dense(const StateDict& state, const std::string& name, const Matrix& x) {
  const Matrix weight = matrix_of(state.at(name + ".weight"));
  return affine(x, weight, bias_of(state, name + ".bias"), weight.size());
}

Matrix normalised(const StateDict& state, const std::string& name, Matrix x, double epsilon) {
  const Vector weight = state.at(name + ".weight").to_vector<double>();
  const Vector bias = bias_of(state, name + ".bias");
  for (Vector& row : x) {
    const auto count = static_cast<double>(row.size());
    const double mean = std::accumulate(row.begin(), row.end(), 0.0) / count;
    const double deviation = std::sqrt(dot(row, row) / count - mean * mean + epsilon);
    for (std::size_t j = 0; j < row.size(); ++j) {
      row[j] = (row[j] - mean) / deviation * weight[j] + (bias.empty() ? 0 : bias[j]);
    }
  }
  return x;
}

}  // namespace

Matrix matrix_of(const Tensor& x) {
  const Vector values = x.to_vector<double>();
  Matrix rows;
  for (std::int64_t i = 0; i < x.size(0); ++i) {
    rows.emplace_back(values.begin() + i * x.size(1), values.begin() + (i + 1) * x.size(1));
  }
  return rows;
}

Tensor tensor_of(const std::vector<Matrix>& matrices, const Shape& shape) {
  Vector values;
  for (const Matrix& matrix : matrices) {
    for (const Vector& row : matrix) {
      values.insert(values.end(), row.begin(), row.end());
    }
  }
  return tensor(values, shape);
}

Matrix weights(const Matrix& query, const Matrix& key, double scale, const Bias& bias,
               std::size_t head) {
  Matrix all(query.size(), Vector(key.size()));
  for (std::size_t i = 0; i < query.size(); ++i) {
    Vector& row = all[i];
    double largest = std::numeric_limits<double>::lowest();
    for (std::size_t j = 0; j < key.size(); ++j) {
      row[j] = dot(query[i], key[j]) * scale + bias(head, i, j);
      largest = std::max(largest, row[j]);
    }
    double total = 0;
    for (double& score : row) {
      score = std::exp(score - largest);
      total += score;
    }
    for (double& weight : row) {
      weight = total > 0 ? weight / total : 0;
    }
  }
  return all;
}

Matrix product(const Matrix& a, const Matrix& b, std::size_t columns) {
  Matrix c(a.size(), Vector(columns));
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t k = 0; k < b.size(); ++k) {
      for (std::size_t j = 0; j < columns; ++j) {
        c[i][j] += a[i][k] * b[k][j];
      }
    }
  }
  return c;
}

Matrix Layer::attention(const std::string& prefix, const Matrix& query, const Matrix& key,
                        const Matrix& value, const Bias& bias,
                        std::vector<Matrix>* all_weights) const {
  const std::size_t width = query[0].size();
  const std::size_t each = width / heads;
  const bool is_packed = state.contains(prefix + "in_proj_weight");
  Matrix joined(query.size());
  for (std::size_t head = 0; head < heads; ++head) {
    const auto project = [&](const Matrix& x, std::size_t part, const std::string& letter) {
      const std::size_t first = part * width + head * each;
      return affine(x, matrix_of(state.at(prefix + (is_packed ? "in" : letter) + "_proj_weight")),
                    bias_of(state, prefix + "in_proj_bias"), each, is_packed ? first : head * each,
                    first);
    };
    const Matrix own =
        weights(project(query, 0, "q"), project(key, 1, "k"), 1 / std::sqrt(each), bias, head);
    const Matrix mixed = product(own, project(value, 2, "v"), each);
    for (std::size_t i = 0; i < joined.size(); ++i) {
      joined[i].insert(joined[i].end(), mixed[i].begin(), mixed[i].end());
    }
    if (all_weights != nullptr) {
      all_weights->push_back(own);
    }
  }
  return dense(state, prefix + "out_proj", joined);
}

Matrix Layer::transformer(Matrix x, const Bias& bias, bool norm_first, double epsilon,
                          const Matrix& memory, const Bias& memory_bias) const {
  int norms = 0;
  const auto add = [&](const std::function<Matrix(const Matrix&)>& block) {
    const std::string norm = "norm" + std::to_string(++norms);
    const Matrix change = block(norm_first ? normalised(state, norm, x, epsilon) : x);
    for (std::size_t i = 0; i < x.size(); ++i) {
      std::ranges::transform(x[i], change[i], x[i].begin(), std::plus<>());
    }
    x = norm_first ? x : normalised(state, norm, x, epsilon);
  };
  add([&](const Matrix& in) { return attention("self_attn.", in, in, in, bias); });
  if (!memory.empty()) {
    add([&](const Matrix& in) {
      return attention("multihead_attn.", in, memory, memory, memory_bias);
    });
  }
  add([&](const Matrix& in) {
    Matrix wide = dense(state, "linear1", in);
    for (Vector& row : wide) {
      std::ranges::transform(row, row.begin(), [](double v) { return std::tanh(v); });
    }
    return dense(state, "linear2", wide);
  });
  return x;
}

}  // namespace tensorlite::test::reference
