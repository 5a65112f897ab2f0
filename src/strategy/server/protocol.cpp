#include "strategy/server/protocol.h"

#include "core/memory.h"

namespace tensorlite::detail::ps {
namespace {

constexpr std::array rule_numbers{
    &UpdateRule::rate,         &UpdateRule::weight_decay, &UpdateRule::weight_factor,
    &UpdateRule::first_decay,  &UpdateRule::second_decay, &UpdateRule::second_gain,
    &UpdateRule::second_scale, &UpdateRule::epsilon,      &UpdateRule::average_rate};
constexpr std::array part_bytes{&Part::rows, &Part::values, &Part::right};

template <class Enum>
Enum up_to(Enum last, int number) {
  require(number >= 0 && number <= static_cast<int>(last), "it names something unknown");
  return static_cast<Enum>(number);
}

}  // namespace

Segment segment_of(const Array& array, std::int64_t first, std::int64_t bytes) {
  Segment segment;
  segment.set_entry(array.entry);
  segment.set_slot(static_cast<int>(array.slot));
  segment.set_snapshot(array.snapshot);
  segment.set_first(first);
  segment.set_bytes(bytes);
  return segment;
}

Array array_of(const Segment& segment) {
  return {segment.entry(), up_to(Slot::average, segment.slot()), segment.snapshot()};
}

DType dtype_of(int number) { return up_to(dtype_table.back().dtype, number); }

Entry entry_of(const Stripe& stripe) {
  Entry entry;
  entry.set_dtype(static_cast<int>(stripe.dtype));
  entry.set_rows(stripe.rows);
  entry.set_width(stripe.width);
  entry.set_block_rows(stripe.block_rows);
  entry.set_first_server(stripe.first_server);
  return entry;
}

Stripe stripe_of(const Entry& entry, int servers) {
  constexpr std::int64_t most_bytes = std::int64_t{1} << 48;
  const Stripe stripe{dtype_of(entry.dtype()), entry.rows(),         entry.width(),
                      entry.block_rows(),      entry.first_server(), servers};
  require(stripe.width > 0 && stripe.width <= block_bytes && stripe.rows >= 0 &&
              stripe.rows <= most_bytes / stripe.row_bytes(),
          "a tensor's size is out of range");
  require(stripe.block_rows > 0 && stripe.block_rows <= 2 * block_bytes / stripe.row_bytes() &&
              stripe.first_server >= 0 && stripe.first_server < servers,
          "a tensor is shared out wrongly");
  return stripe;
}

Rule rule_of(std::int64_t entry, UpdateRule rule) {
  Rule sent;
  sent.set_entry(entry);
  sent.set_kind(static_cast<int>(rule.kind));
  sent.set_nesterov(rule.nesterov);
  for (const auto number : rule_numbers) {
    sent.add_numbers(rule.*number);
  }
  return sent;
}

UpdateRule rule_of(const Rule& rule) {
  require(rule.numbers_size() == std::ssize(rule_numbers), "an update has the wrong size");
  UpdateRule taken{up_to(UpdateRule::Kind::adam, rule.kind()), rule.nesterov()};
  for (int index = 0; index < rule.numbers_size(); ++index) {
    taken.*rule_numbers[index] = rule.numbers(index);
  }
  return taken;
}

void add_part(Parcel& push, const Part& part) {
  PartHead& head = *push.head.mutable_push()->add_parts();
  head.set_entry(part.entry);
  head.set_form(static_cast<int>(part.form));
  head.set_subtree_first(part.subtree.first);
  head.set_subtree_count(part.subtree.count);
  head.set_first(part.first);
  head.set_count(part.count);
  for (const auto bytes : part_bytes) {
    head.add_bytes(static_cast<std::uint32_t>((part.*bytes).size()));
    push.add(part.*bytes);
    push.tensors.resize(round_up(std::ssize(push.tensors), word_bytes));
  }
}

std::vector<Part> parts_of(const Parcel& push) {
  std::vector<Part> parts;
  Blob rest = push.blob();
  for (const PartHead& head : push.head.push().parts()) {
    Part& part = parts.emplace_back(Part{head.entry(),
                                         up_to(Part::Form::weights, head.form()),
                                         {head.subtree_first(), head.subtree_count()},
                                         head.first(),
                                         head.count()});
    for (int index = 0; index < std::ssize(part_bytes); ++index) {
      require(
          index < head.bytes_size() && round_up(head.bytes(index), word_bytes) <= std::ssize(rest),
          "it is too short");
      part.*part_bytes[index] = rest.first(head.bytes(index));
      rest = rest.subspan(round_up(head.bytes(index), word_bytes));
    }
  }
  return parts;
}

}  // namespace tensorlite::detail::ps
