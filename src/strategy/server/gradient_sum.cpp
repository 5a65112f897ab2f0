#include "strategy/server/gradient_sum.h"

#include <tensorlite/core/creation.h>

#include <map>

#include "backends/cpu/parts.h"
#include "core/raw_bytes.h"

namespace tensorlite::detail::ps {
namespace {

using Form = Part::Form;

std::int64_t rank_of(const Part& part, const Stripe& stripe) {
  return std::ssize(part.right) / stripe.row_bytes();
}

/// The values of a compressed part.
std::vector<float> widened(const Part& part, const Stripe& stripe) {
  std::vector<float> values(part.count * stripe.width);
  if (part.form == Form::bfloat16) {
    std::ranges::transform(elements_of<std::uint16_t>(part.values), values.begin(),
                           [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
    return values;
  }
  const float* left = elements_of<float>(part.values).data();
  for (auto row = values.begin(); row != values.end(); row += stripe.width) {
    for (std::int64_t term = 0; term < rank_of(part, stripe); ++term) {
      std::transform(row, row + stripe.width, &elements_of<float>(part.right)[term * stripe.width],
                     row, [share = *left++](float a, float b) { return a + share * b; });
    }
  }
  return values;
}

Gradient joined_rows(std::span<const Part* const> parts, const Stripe& stripe) {
  Numbers rows;
  for (const Part* part : parts) {
    for (const std::int64_t row : elements_of<std::int64_t>(part->rows)) {
      rows.push_back(stripe.local_row(row));
    }
  }
  const Gradient all{empty({std::ssize(rows), stripe.width}, stripe.dtype), tensor(rows)};
  std::byte* to = bytes_to_write(all.values).data();
  for (const Part* part : parts) {
    to = std::ranges::copy(part->values, to).out;
  }
  return summed(all);
}

void add_block(std::span<const Part* const> parts, const Stripe& stripe, std::byte* sum) {
  std::vector<std::vector<float>> expanded;
  std::vector<detail::Part> terms;
  for (const Part* part : parts) {
    const bool is_compressed = part->form == Form::bfloat16 || part->form == Form::low_rank;
    const Blob values =
        is_compressed ? blob_of(expanded.emplace_back(widened(*part, stripe))) : part->values;
    require(part->count == parts[0]->count, "the parts of a gradient differ in size");
    terms.push_back({part->subtree, const_cast<std::byte*>(values.data())});
  }
  require(make_a_tree(terms), "the parts of a gradient do not make up its batch");
  cpu::add_parts(terms, stripe.dtype, {0, parts[0]->count * stripe.width}, sum);
}

}  // namespace

void check(const Part& part, const Stripe& stripe, int server) {
  const auto is_here = [&](std::int64_t row) {
    return row >= 0 && row < stripe.rows && stripe.server_of(row) == server;
  };
  const std::span rows = elements_of<std::int64_t>(part.rows);
  require(part.rows.empty() ? is_here(part.first) && part.count > 0 &&
                                  part.count <= stripe.block_end(part.first) - part.first
                            : part.count > 0 && std::ssize(rows) == part.count &&
                                  std::ranges::all_of(rows, is_here) && part.form != Form::weights,
          "it names rows that are not this server's");
  const bool is_compressed = part.form == Form::bfloat16 || part.form == Form::low_rank;
  require(!is_compressed || (stripe.dtype == float32 && rows.empty()),
          "a gradient has an unknown form");
  const auto is_count = [](std::int64_t n) {
    return n >= 0 && n <= std::numeric_limits<int>::max();
  };
  require(is_count(part.subtree.first) && is_count(part.subtree.count), "a count is out of range");
  const std::int64_t row_bytes = part.form == Form::bfloat16 ? 2 * stripe.width
                                 : part.form == Form::low_rank
                                     ? rank_of(part, stripe) * element_size(stripe.dtype)
                                     : stripe.row_bytes();
  require(std::ssize(part.values) == part.count * row_bytes, "a gradient has the wrong size");
}

Gradient add_up(std::span<const Part* const> parts, const Stripe& stripe, int server) {
  if (parts.empty()) {
    return {};
  }
  std::map<std::int64_t, std::vector<const Part*>> by_block;
  for (const Part* part : parts) {
    require(part->rows.empty() == parts[0]->rows.empty(), "a gradient is both sparse and dense");
    by_block[part->first].push_back(part);
  }
  if (!parts[0]->rows.empty()) {
    return joined_rows(parts, stripe);
  }
  const Tensor sum = empty({stripe.rows_on(server), stripe.width}, stripe.dtype);
  std::int64_t filled = 0;
  for (const auto& [first, terms] : by_block) {
    require(stripe.local_row(first) == filled, "a gradient lacks some rows");
    add_block(terms, stripe, bytes_to_write(sum).data() + filled * stripe.row_bytes());
    filled += terms[0]->count;
  }
  require(filled == sum.size(0), "a gradient lacks some rows");
  return {sum, {}};
}

}  // namespace tensorlite::detail::ps
