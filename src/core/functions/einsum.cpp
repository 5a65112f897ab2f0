#include <tensorlite/core/linalg.h>
#include <tensorlite/core/ops.h>

#include <algorithm>
#include <string>

#include "core/fail.h"
#include "core/functions/promotion.h"

namespace tensorlite {
namespace {

using detail::fail;

/// One character for each axis. Those of "..." count down to 1, and so are no letters.
using Labels = std::string;
constexpr std::int64_t most_broadcast_axes = 31;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

template <class Test>
Labels those_of(Labels labels, Test test) {
  std::erase_if(labels, [&](char label) { return !test(label); });
  return labels;
}

/// `term` with its "..." standing for `count` axes.
Labels spelled_out(std::string_view equation, Labels term, std::int64_t count) {
  const std::size_t dots = term.find("...");
  if (dots != Labels::npos) {
    term.erase(dots, 3);
  }
  if (!std::ranges::all_of(term, is_letter) || count > most_broadcast_axes) {
    fail("einsum: cannot read \"{}\". Give letters and at most one \"...\" for each operand.",
         equation);
  }
  for (std::int64_t label = 1; dots != Labels::npos && label <= count; ++label) {
    term.insert(dots, 1, static_cast<char>(label));
  }
  return term;
}

struct Term {
  Tensor values;
  Labels labels;

  [[nodiscard]] std::int64_t size(char label) const {
    return values.size(static_cast<std::int64_t>(labels.find(label)));
  }
  [[nodiscard]] Shape shape(const Labels& some) const {
    Shape sizes;
    for (const char label : some) {
      sizes.push_back(size(label));
    }
    return sizes;
  }
  [[nodiscard]] Tensor in_order(const Labels& order) const {
    Axes axes;
    for (const char label : order) {
      axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    }
    return values.permute(axes);
  }
  void sum_over(const Labels& gone) {
    Axes axes;
    for (const char label : gone) {
      axes.push_back(static_cast<std::int64_t>(labels.find(label)));
    }
    values = axes.empty() ? values : sum(values, axes).to(values.dtype());
    std::erase_if(labels, [&](char label) { return has(gone, label); });
  }
  void take_diagonals() {
    for (std::int64_t axis = values.dim() - 1; axis > 0; --axis) {
      const auto first = static_cast<std::int64_t>(labels.find(labels[axis]));
      if (first == axis) {
        continue;
      }
      const std::int64_t length = values.size(axis);
      if (values.size(first) != length) {
        fail("einsum: the axes '{}' of {} differ in size. Give them two letters.", labels[axis],
             values);
      }
      // The second axis moves next to the first, and the two are read as one with a longer step.
      Axes order;
      for (std::int64_t other = 0; other < values.dim(); ++other) {
        order.push_back(other);
      }
      std::rotate(order.begin() + first + 1, order.begin() + axis, order.begin() + axis + 1);
      values = values.permute(order)
                   .flatten(first, first + 1)
                   .slice(first, 0, length * length, length + 1);
      labels.erase(axis, 1);
    }
  }
};

Shape joined(Shape shape, const Shape& more) {
  for (const std::int64_t size : more) {
    shape.push_back(size);
  }
  return shape;
}

/// The product of two terms, summed over all that `kept` does not name.
Term contracted(Term a, Term b, const Labels& kept) {
  for (const char label : those_of(a.labels, [&](char each) { return has(b.labels, each); })) {
    if (a.size(label) != b.size(label) && a.size(label) != 1 && b.size(label) != 1) {
      fail("einsum: {} and {} differ along {}. Make those sizes equal, or 1.", a.values, b.values,
           is_letter(label) ? detail::text("'{}'", label) : "\"...\"");
    }
    if (a.size(label) != b.size(label)) {  // The single position meets all of the other's.
      (a.size(label) == 1 ? a : b).sum_over({label});
    }
  }
  a.sum_over(those_of(a.labels, [&](char each) { return !has(b.labels + kept, each); }));
  b.sum_over(those_of(b.labels, [&](char each) { return !has(a.labels + kept, each); }));
  const Labels both = those_of(a.labels, [&](char each) { return has(b.labels, each); });
  const Labels batch = those_of(both, [&](char each) { return has(kept, each); });
  const Labels inner = those_of(both, [&](char each) { return !has(kept, each); });
  const Labels left = those_of(a.labels, [&](char each) { return !has(both, each); });
  const Labels right = those_of(b.labels, [&](char each) { return !has(both, each); });
  const Shape leading = a.shape(batch);
  const std::int64_t terms = a.shape(inner).numel();
  const Tensor x =
      a.in_order(batch + left + inner).reshape(joined(leading, {a.shape(left).numel(), terms}));
  const Tensor y =
      b.in_order(batch + inner + right).reshape(joined(leading, {terms, b.shape(right).numel()}));
  const Tensor product = terms == 1 ? x * y
                         : is_floating(x.dtype())
                             ? matmul(x, y)
                             : sum(x.unsqueeze(-1) * y.unsqueeze(-3), -2).to(x.dtype());
  return {product.reshape(joined(a.shape(batch + left), b.shape(right))), batch + left + right};
}

std::vector<Term> terms_of(std::string_view equation, std::string_view listed,
                           const std::vector<Tensor>& operands) {
  if (std::ranges::count(listed, ',') + 1 != std::ssize(operands)) {
    fail("einsum: \"{}\" is not for {} operands. Give a term for each, with commas between.",
         equation, operands.size());
  }
  DType dtype = operands[0].dtype();
  for (const Tensor& operand : operands) {
    dtype = detail::promote(dtype, operand.dtype());
  }
  std::vector<Term> terms;
  for (const Tensor& operand : operands) {
    const Labels written(listed.substr(0, listed.find(',')));
    listed.remove_prefix(std::min(written.size() + 1, listed.size()));
    const Labels labels =
        spelled_out(equation, written, operand.dim() - std::ranges::count_if(written, is_letter));
    if (std::ssize(labels) != operand.dim()) {
      fail("einsum: \"{}\" in \"{}\" does not fit {}. Give a letter for each axis.", written,
           equation, operand);
    }
    terms.push_back({operand.to(dtype), labels});
  }
  return terms;
}

}  // namespace

Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands) {
  const std::string packed = those_of(Labels(equation), [](char c) { return c != ' '; });
  const std::size_t arrow = packed.find("->");
  std::vector<Term> terms = terms_of(equation, packed.substr(0, arrow), operands);
  Labels all;
  std::int64_t broadcast = 0;
  for (Term& term : terms) {
    all += term.labels;
    broadcast = std::max(broadcast,
                         std::ssize(term.labels) - std::ranges::count_if(term.labels, is_letter));
    term.take_diagonals();
  }
  Labels single = those_of(
      all, [&](char each) { return is_letter(each) && std::ranges::count(all, each) == 1; });
  std::ranges::sort(single);
  const Labels output = spelled_out(
      equation, arrow == std::string::npos ? "..." + single : packed.substr(arrow + 2), broadcast);
  for (const char label : output) {
    if (!has(all, label) || std::ranges::count(output, label) > 1) {
      fail("einsum: the result of \"{}\" has '{}' twice, or no operand has it. Leave it out.",
           equation, label);
    }
  }
  Term result = terms[0];
  for (std::size_t next = 1; next < terms.size(); ++next) {
    Labels kept = output;
    for (std::size_t later = next + 1; later < terms.size(); ++later) {
      kept += terms[later].labels;
    }
    result = contracted(result, terms[next], kept);
  }
  result.sum_over(those_of(result.labels, [&](char each) { return !has(output, each); }));
  const Tensor values = result.in_order(output);
  return terms.size() == 1 ? values.clone() : values.contiguous();
}

}  // namespace tensorlite
