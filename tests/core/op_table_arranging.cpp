#include <tensorlite/core/arranging.h>
#include <tensorlite/core/ordering.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "op_table.h"

namespace tensorlite::test {
namespace {

using Line = std::vector<double>;

/// An op that maps each row of a matrix to a row.
struct LineRow {
  const char* name;
  Tensor (*call)(const Tensor&);
  Line (*reference)(const Line&);
  Gives gives = Gives::same;
};

Line order_of(const Line& x, bool descending) {
  Line order(x.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](double i, double j) {
    const double a = x[static_cast<std::size_t>(descending ? j : i)];
    const double b = x[static_cast<std::size_t>(descending ? i : j)];
    return a < b || (std::isnan(b) && !std::isnan(a));
  });
  return order;
}

Line at(const Line& x, Line places) {
  for (double& place : places) {
    place = x.at(static_cast<std::size_t>(place));
  }
  return places;
}

bool has_nan(const Line& x) {
  return std::ranges::any_of(x, [](double each) { return std::isnan(each); });
}

const LineRow line_rows[] = {
    {"argsort", [](const Tensor& x) { return argsort(x); },
     [](const Line& x) { return order_of(x, false); }, Gives::positions},
    {"argsort_down", [](const Tensor& x) { return argsort(x.t(), 0, true).t(); },
     [](const Line& x) { return order_of(x, true); }, Gives::positions},
    {"sort", [](const Tensor& x) { return sort(x).values; },
     [](const Line& x) { return at(x, order_of(x, false)); }},
    {"topk", [](const Tensor& x) { return topk(x, 2).values; },
     [](const Line& x) {
       return at(at(x, order_of(x, true)), {0, 1});
     }},
    {"max_along", [](const Tensor& x) { return max(x, 1, true).values; },
     [](const Line& x) { return at(at(x, order_of(x, true)), {0}); }},
    {"median", [](const Tensor& x) { return median(x, 1, true).values; },
     [](const Line& x) { return Line{has_nan(x) ? not_a_number : at(x, order_of(x, false))[2]}; }},
    {"flip", [](const Tensor& x) { return flip(x, 1); },
     [](const Line& x) {
       return at(x, {5, 4, 3, 2, 1, 0});
     }},
    {"roll", [](const Tensor& x) { return roll(x, -8, 1); },
     [](const Line& x) {
       return at(x, {2, 3, 4, 5, 0, 1});
     }},
    {"repeat",
     [](const Tensor& x) {
       return repeat(chunk(x, 4, 1)[2], {1, 2});
     },
     [](const Line& x) {
       return at(x, {4, 5, 4, 5});
     }},
    {"repeat_interleave", [](const Tensor& x) { return repeat_interleave(x.slice(1, 4), 2, 1); },
     [](const Line& x) {
       return at(x, {4, 4, 5, 5});
     }},
    {"pad_zeros",
     [](const Tensor& x) {
       return pad(x, {1, -4});
     },
     [](const Line& x) {
       return Line{0, x[0], x[1]};
     }},
    {"pad_value",
     [](const Tensor& x) {
       return pad(x, {-5, 2}, {.value = 7});
     },
     [](const Line& x) {
       return Line{x[5], 7, 7};
     }},
    {"pad_reflect",
     [](const Tensor& x) {
       return pad(x, {2, 1}, {PadMode::reflect});
     },
     [](const Line& x) {
       return at(x, {2, 1, 0, 1, 2, 3, 4, 5, 4});
     }},
    {"assign_to_slice",
     [](const Tensor& x) {
       Tensor y = x.clone();
       y.slice(1, 1, 6, 2).copy_(y.slice(1, 0, 3));
       return y;
     },
     [](const Line& x) {
       return at(x, {0, 0, 2, 1, 4, 2});
     }},
};

void add_line(OpTable& table, const LineRow& row) {
  table.push_back(
      {.name = row.name,
       .call = [row](const Tensors& in) { return row.call(in[0]); },
       .reference =
           [row](const Arrays& in) {
             Array result{{in[0].shape[0], std::ssize(row.reference(Line(6)))}, {}};
             for (auto x = in[0].values.begin(); x != in[0].values.end(); x += 6) {
               std::ranges::copy(row.reference({x, x + 6}), std::back_inserter(result.values));
             }
             return result;
           },
       .shapes = {{{5, 6}}, {{0, 6}}},
       .gives = row.gives,
       .differentiable = row.gives == Gives::same});
}

void add_scatter(OpTable& table, bool takes_largest) {
  table.push_back(
      {.name = takes_largest ? "scatter_amax" : "scatter",
       .call =
           [=](const Tensors& in) {
             return takes_largest ? scatter_reduce(in[0], 1, in[1], in[2], ScatterReduction::amax)
                                  : scatter(in[0], 1, in[1], in[2]);
           },
       .reference =
           [=](const Arrays& in) {
             Array result = in[0];
             for_each_index(in[1].shape, [&](const Index& i) {
               double& place = result.values[result.offset({i[0], std::llround(in[1][i])})];
               place = takes_largest ? std::max(place, in[2][i]) : in[2][i];
             });
             return result;
           },
       .shapes = {{{5, 3}, {5, 4}, {5, 4}}},
       .domains = {{}, indices_below(3)},
       .specials = Specials::none});
}

}  // namespace

void add_arranging_ops(OpTable& table) {
  for (const LineRow& row : line_rows) {
    add_line(table, row);
  }
  add_scatter(table, false);
  add_scatter(table, true);
}

}  // namespace tensorlite::test
