#include "tables/arrow/arrow_rows.h"

#include <algorithm>
#include <charconv>

#include "core/fail.h"
#include "io/limits.h"
#include "tables/arrow/arrow_values.h"

namespace tensorlite::detail {
namespace {

using Sort = ArrowType::Sort;

constexpr int telling_strings = 100;
constexpr std::string_view malformed =
    "its buffers do not fit its type. Check the program that wrote it.";

std::string_view or_empty(const char* text) { return text == nullptr ? "" : text; }

template <class Struct>
bool has_children(const Struct& parent) {
  return parent.n_children == 0 ||
         (parent.n_children > 0 && parent.children != nullptr &&
          std::count(parent.children, parent.children + parent.n_children, nullptr) == 0);
}

}  // namespace

ArrowRows::ArrowRows(const ArrowSchema& schema, RawBlocks& blocks)
    : blocks_(blocks), width_(schema.n_children) {
  if (or_empty(schema.format) != "+s" || !has_children(schema)) {
    fail("{}: it has the format {}, and not columns. Give the stream of a table.", blocks.file(),
         shown(or_empty(schema.format)));
  }
  std::vector<std::string> names;
  for (const ArrowSchema* const child : std::span(schema.children, width_)) {
    names.emplace_back(or_empty(child->name));
  }
  const std::vector<std::int32_t> indices = blocks.match(std::move(names));
  blocks.require_named_columns();
  for (int position = 0; position < width_; ++position) {
    if (indices[position] != RawBlocks::left_out) {
      fields_.push_back(make_field(*schema.children[position], position, indices[position]));
    }
  }
}

ArrowRows::Field ArrowRows::make_field(const ArrowSchema& schema, int position,
                                       std::int32_t index) {
  const std::string column =
      text("{}: column {}", blocks_.file(), shown(blocks_.columns()[index].name));
  const ArrowSchema& values = schema.dictionary != nullptr ? *schema.dictionary : schema;
  Field field{position, index, arrow_type(or_empty(values.format), column)};
  if (schema.dictionary != nullptr) {
    field.codes = arrow_type(or_empty(schema.format), column);
    if ((field.codes->sort != Sort::integer && field.codes->sort != Sort::natural) ||
        values.dictionary != nullptr) {
      fail("{} is a dictionary that does not lead from whole numbers to plain values. Decode it.",
           column);
    }
  }
  blocks_.set_type(index, field.type.kind(),
                   field.type.is_text() ? stored_text : or_empty(values.format));
  return field;
}

std::vector<int> ArrowRows::wanted() const {
  std::vector<int> positions(fields_.size());
  std::ranges::transform(fields_, positions.begin(), &Field::position);
  return positions;
}

void ArrowRows::add(const ArrowArray& batch, std::int64_t limit) {
  const bool is_whole = batch.n_children == width_;
  if ((!is_whole && batch.n_children != std::ssize(fields_)) || !has_children(batch) ||
      batch.offset < 0 || batch.length < 0 || batch.n_buffers < 1 || batch.buffers == nullptr) {
    fail("{}: the batch does not have the schema's {} columns. Check the program that wrote it.",
         blocks_.place(row_), width_);
  }
  for (std::size_t f = 0; f < fields_.size(); ++f) {
    Field& field = fields_[f];
    field.array = batch.children[is_whole ? field.position : f];
    const ArrowArray* const values = field.array->dictionary;
    if (!has_layout(*field.array, field.codes ? *field.codes : field.type,
                    batch.offset + batch.length) ||
        (field.codes && (values == nullptr || !has_layout(*values, field.type, 0)))) {
      fail_at(field, malformed);
    }
  }
  for (std::int64_t at = 0; at < batch.length && blocks_.rows() < limit; ++at) {
    for (Field& field : std::span(fields_).first(is_null(batch, at) ? 0 : fields_.size())) {
      add_cell(field, batch.offset + at);
    }
    blocks_.end_row(row_++, true);
  }
}

/// A missing cell is left for `end_row` to fill.
void ArrowRows::add_cell(Field& field, std::int64_t at) {
  if (field.type.sort == Sort::null || is_null(*field.array, at)) {
    return;
  }
  if (!field.codes) {
    add_value(field, *field.array, at);
    return;
  }
  const ArrowArray& values = *field.array->dictionary;
  const std::int64_t code = integer_at(*field.array, *field.codes, at);
  if (code < 0 || code >= values.length) {
    fail_at(field, "its code is not in its dictionary. Check the program that wrote it.");
  }
  if (!is_null(values, code)) {
    add_value(field, values, code);
  }
}

void ArrowRows::add_value(Field& field, const ArrowArray& values, std::int64_t at) {
  const ArrowType& type = field.type;
  const std::optional<ColumnKind> wanted = blocks_.columns()[field.index].wanted;
  const auto add_or_fail = [&](const std::optional<std::string>& cell, std::string_view problem) {
    if (!cell) {
      fail_at(field, text("{} {}. Correct it, or leave the column out (--ignore).",
                          integer_at(values, type, at), problem));
    }
    blocks_.add_cell(field.index, *cell);
  };
  switch (type.sort) {
    case Sort::real:
      return blocks_.add_number(field.index, real_at(values, type, at));
    case Sort::integer:
    case Sort::natural: {
      // As digits, since those that a double would round may be codes.
      const std::int64_t number = integer_at(values, type, at);
      Digits room;
      char* const end =
          type.sort == Sort::integer
              ? std::to_chars(room.begin(), room.end(), number).ptr
              : std::to_chars(room.begin(), room.end(), static_cast<std::uint64_t>(number)).ptr;
      return blocks_.add_cell(field.index, {room.data(), end});
    }
    case Sort::decimal: {
      const std::string exact = decimal_at(values, type, at);
      return type.places <= 0 ? blocks_.add_cell(field.index, exact)
                              : blocks_.add_number(field.index, *parse_number(exact), exact);
    }
    case Sort::boolean: {
      const bool flag = flag_at(values, at);
      return wanted == ColumnKind::numeric ? blocks_.add_number(field.index, flag ? 1 : 0)
                                           : blocks_.add_cell(field.index, flag ? "true" : "false");
    }
    case Sort::date:
    case Sort::timestamp:
      return add_or_fail(moment_text(integer_at(values, type, at), type),
                         "is not a date in the years 0 to 9999");
    case Sort::duration:
      if (wanted != ColumnKind::time) {
        return blocks_.add_number(field.index, seconds_of(integer_at(values, type, at), type));
      }
      [[fallthrough]];
    case Sort::time:
      return add_or_fail(clock_text(integer_at(values, type, at), type), "is not a time of day");
    default:
      return add_text(field, text_at(values, type, at));
  }
}

void ArrowRows::add_text(Field& field, std::optional<std::string_view> cell) {
  if (!cell) {
    fail_at(field, malformed);
  }
  if (std::ssize(*cell) > most_cell_bytes || !is_utf8(*cell)) {
    fail_at(field, text("{} is not UTF-8 text of up to {} MiB. Leave the column out (--ignore).",
                        shown(*cell), most_cell_bytes >> 20));
  }
  if (field.seen < telling_strings && !cell->empty() && !is_missing(*cell)) {
    ++field.seen;
    field.has_only_dates = field.has_only_dates && parse_date(*cell).any();
    field.has_only_numbers = field.has_only_numbers && parse_number(*cell);
    field.has_fraction = field.has_fraction || cell->find('.') != std::string_view::npos;
  }
  blocks_.add_cell(field.index, *cell);
}

void ArrowRows::finish() {
  for (const Field& field : fields_) {
    const RawColumn& column = blocks_.columns()[field.index];
    const bool may_be_more = field.has_only_dates || (field.has_only_numbers && field.has_fraction);
    if (field.seen > 0 && may_be_more && column.is_wanted_by_file &&
        column.wanted == ColumnKind::categorical) {
      blocks_.warn(
          text("{}: column {} is stored as strings, so it is read as categories. If it holds {}.",
               blocks_.file(), shown(column.name),
               field.has_only_dates ? "dates, say so (--dates)" : "numbers, say so (--numeric)"));
    }
  }
}

void ArrowRows::fail_at(const Field& field, std::string_view problem) const {
  fail("{}, column {}: {}", blocks_.place(row_), shown(blocks_.columns()[field.index].name),
       problem);
}

}  // namespace tensorlite::detail
