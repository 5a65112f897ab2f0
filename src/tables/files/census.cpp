#include "tables/files/census.h"

#include <algorithm>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

constexpr std::int32_t most_spellings = 2000;
constexpr std::size_t most_units = 8;

void add_example(Tally& tally, std::string example) {
  if (!tally.has_many_values() && std::ranges::count(tally.examples, example) == 0) {
    tally.examples.push_back(std::move(example));
  }
}

/// One distinct text of a block's column.
struct Spelling {
  const Table& block;
  const Column& column;
  std::int32_t code;
  std::int64_t count;
  bool is_in_first_block;

  [[nodiscard]] const std::string& cell() const { return column.categories()[code]; }

  void add_to(Tally& tally) const {
    if (tally.cells == 0) {
      const std::span<const std::int32_t> codes = column.codes();
      tally.starts_the_table = is_in_first_block && codes[0] == code;
      tally.place =
          text("{}, column {}: {}",
               TableAccess::origin(block).place(std::ranges::find(codes, code) - codes.begin()),
               shown(column.name()), shown(cell()));
    }
    tally.cells += count;
    if (!tally.has_many_values()) {
      add_example(tally, shown(cell()));
    }
  }
};

/// Two different choices, of the few that a question has.
bool could_be_list(std::string_view cell) {
  const auto is_choice = [](std::string_view part) {
    return !part.empty() && part[0] != '0' && std::ranges::all_of(part, is_digit) &&
           (part.size() == 1 || (part.size() == 2 && part <= "20"));
  };
  const std::string_view first = cell.substr(0, cell.find(','));
  const std::string_view second = cell.substr(std::min(first.size() + 1, cell.size()));
  return is_choice(first) && is_choice(second) && first != second;
}

void count_marks(const Spelling& spelling, const NumberMeanings& number, MarkSorts& marks) {
  marks.comma_groups =
      marks.comma_groups || (number.with_point && number.with_point->has_thousands);
  marks.point_groups =
      marks.point_groups || (number.with_comma && number.with_comma->has_thousands);
  if (!number.with_comma) {
    spelling.add_to(marks.with_point);
  } else if (!number.with_point) {
    spelling.add_to(marks.with_comma);
    marks.commas_could_be_lists = marks.commas_could_be_lists && could_be_list(spelling.cell());
  } else if (const char mark = number.doubtful_mark()) {
    spelling.add_to(marks.with_either);
    marks.doubtful_mark = marks.doubtful_mark == ',' ? ',' : mark;
    const std::string& cell = spelling.cell();
    const std::size_t last = cell.find_last_of("0123456789");
    marks.has_final_zero = marks.has_final_zero || (last != std::string::npos && cell[last] == '0');
  } else {
    marks.has_whole = marks.has_whole || (number.any()->value > 0 && !number.any()->is_amount);
  }
}

void count_unit(const Spelling& spelling, const LocalNumber& number, Sorts& sorts) {
  auto own = std::ranges::find(sorts.units, number.unit, &UnitSorts::unit);
  if (own == sorts.units.end()) {
    if (sorts.units.size() == most_units) {
      sorts.has_more_units = true;
      return;
    }
    own = sorts.units.insert(own, {.unit = number.unit, .has_word = number.has_word});
  }
  spelling.add_to(own->all);
  own->has_amount = own->has_amount || number.is_amount;
  own->always_follows = own->always_follows && number.unit_follows;
  own->always_stands_apart = own->always_stands_apart && number.unit_stands_apart;
}

void count_digits(const Spelling& spelling, Sorts& sorts) {
  const std::string_view cell = trimmed(spelling.cell());
  const bool is_whole = std::ranges::all_of(cell.substr(cell.starts_with('-') ? 1 : 0), is_digit);
  sorts.has_only_digits = sorts.has_only_digits && is_whole;
  sorts.has_padded = sorts.has_padded || is_padded(cell);
  if (is_whole && cell.size() > exact_digits) {
    sorts.long_codes += spelling.count;
    if (sorts.long_spellings.size() < most_spellings) {
      sorts.long_spellings.add(cell);
    }
  }
}

/// Whether it is a number without a word.
bool count_as_number(const Spelling& spelling, const RawColumn& raw, Sorts& sorts,
                     MarkSorts& marks) {
  const NumberMeanings meanings(spelling.cell());
  const LocalNumber* const number = meanings.any();
  spelling.add_to(number == nullptr  ? sorts.others
                  : number->has_word ? sorts.worded
                                     : sorts.numbers);
  if (number == nullptr) {
    return false;
  }
  count_marks(spelling, meanings, marks);
  if (!number->unit.empty()) {
    count_unit(spelling, *number, sorts);
  } else if (number->value != 0 && std::isfinite(number->value)) {
    spelling.add_to(sorts.bare);
    if (raw.format != nullptr &&
        !unit_problem(*raw.format, "", meanings.value(meanings.doubtful_mark())).empty()) {
      spelling.add_to(sorts.misfits);
    }
  }
  if (!number->has_word) {
    count_digits(spelling, sorts);
  }
  return !number->has_word;
}

/// Keeps each offset, and for some years one moment a day that has it.
void note_offset(const DateMeanings& date, Sorts& sorts) {
  const auto offset = static_cast<int>(date.offset);
  const auto next = sorts.offset_days.lower_bound({offset, INT64_MIN});
  const bool is_new = next == sorts.offset_days.end() || next->first != offset;
  if ((is_new || (std::ssize(sorts.offsets) < most_spellings && !date.has_two())) &&
      sorts.offset_days.emplace(offset, std::llround(*date.any() / seconds_per_day)).second) {
    sorts.offsets.push_back({*date.any(), offset});
  }
}

bool could_be_season(std::string_view cell, const DateMeanings& date) {
  return date.is_month && cell.size() == 7 && !is_digit(cell[4]) &&
         parse_number(cell.substr(2, 2)).value_or(NAN) + 1 == parse_number(cell.substr(5));
}

bool count_as_date(const Spelling& spelling, const RawColumn& raw, bool is_number, Sorts& sorts,
                   MarkSorts& marks) {
  const std::string& cell = spelling.cell();
  const DateMeanings date = raw.wanted == ColumnKind::date ? parse_known_date(cell)
                            : !is_number                   ? parse_date(cell)
                            : raw.is_target                ? DateMeanings()
                                                           : parse_compact_date(cell);
  spelling.add_to(date.any() ? sorts.dates : sorts.not_dates);
  if (!date.any()) {
    return false;
  }
  sorts.has_compact_dates = sorts.has_compact_dates || is_number;
  sorts.has_compact_months = sorts.has_compact_months || (is_number && date.is_month);
  sorts.could_be_seasons = sorts.could_be_seasons && could_be_season(cell, date);
  constexpr double year_2040 = 2'208'988'800;
  if (*date.any() >= year_2040 && !parse_number(cell) &&
      cell.find(date_text(*date.any()).substr(0, 4)) == std::string::npos) {
    spelling.add_to(sorts.late_short_year);
  }
  if (!date.day_first || !date.month_first) {
    spelling.add_to(date.day_first ? marks.day_first : marks.month_first);
  } else if (date.has_two()) {
    spelling.add_to(marks.either_first);
  } else if (date.is_dotted) {
    spelling.add_to(marks.dotted);
    marks.has_late_dotted_day = marks.has_late_dotted_day ||
                                calendar_value(*date.day_first, Feature::Period::day_of_month) > 12;
  }
  if (!std::isnan(date.offset)) {
    note_offset(date, sorts);
  }
  return true;
}

void note_accents(std::string_view cell, Sorts& sorts) {
  constexpr std::size_t most_texts = 200'000;
  TextRoom room;
  if (is_ascii(cell) || cell.size() > room.small.size()) {
    return;
  }
  if (composed(cell, room) != cell) {
    if (sorts.with_loose_accents.texts().size() < most_texts) {
      sorts.with_loose_accents.add(cell);
    }
  } else if (sorts.with_joined_accents.size() < most_texts) {
    sorts.with_joined_accents.insert(hash_text(cell));
  }
}

void count(const Spelling& spelling, const RawColumn& raw, Sorts& sorts, MarkSorts& marks) {
  const std::string& cell = spelling.cell();
  const auto may_be = [&](ColumnKind kind) { return raw.wanted.value_or(kind) == kind; };
  note_accents(cell, sorts);
  if (raw.wanted == ColumnKind::categorical || raw.missing.has(cell) || is_missing(cell)) {
    return;
  }
  const bool is_number =
      may_be(ColumnKind::numeric) && count_as_number(spelling, raw, sorts, marks);
  const bool is_date =
      may_be(ColumnKind::date) && count_as_date(spelling, raw, is_number, sorts, marks);
  const bool is_time = may_be(ColumnKind::time) && !is_number && !is_date &&
                       (raw.wanted ? parse_known_time(cell) : parse_time(cell));
  spelling.add_to(is_time ? sorts.times : sorts.not_times);
  if (!is_number && !is_date && !is_time && sorts.spellings.size() < most_spellings &&
      cell.size() < 64) {
    sorts.spellings.add(cell);
  }
}

}  // namespace

void Tally::add(const Tally& other) {
  if (cells == 0) {
    *this = other;
    return;
  }
  cells += other.cells;
  for (const std::string& example : other.examples) {
    add_example(*this, example);
  }
}

void Census::add(const Table& block, const std::vector<RawColumn>& columns) {
  const bool is_first = !std::exchange(has_begun_, true);
  if (is_first) {
    note_units_row(block);
  }
  for (std::size_t c = 0; c < columns.size(); ++c) {
    if (!columns[c].is_text) {
      continue;
    }
    const Column& column = block.columns()[c];
    Sorts& sorts = sorts_[c];
    MarkSorts& marks = sorts.files[TableAccess::origin(block).first_file()];
    const std::vector<std::int64_t> counts = category_counts(column);
    for (std::int32_t code = 0; code < std::ssize(counts); ++code) {
      count({block, column, code, counts[code], is_first}, columns[c], sorts, marks);
    }
  }
}

const Sorts& Census::sorts(std::size_t column) const {
  static const auto* const none = new Sorts();
  const auto found = sorts_.find(column);
  return found == sorts_.end() ? *none : found->second;
}

void Census::note_units_row(const Table& block) {
  int missing = 0;
  for (const Column& column : block.columns()) {
    if (column.kind() == ColumnKind::numeric && block.rows() > 1) {
      if (!std::isnan(column.numbers()[0])) {
        return;
      }
      missing += std::isnan(column.numbers()[1]) ? 0 : 1;
    }
  }
  units_row_ = missing >= 3 ? TableAccess::origin(block).place(0) : "";
}

}  // namespace tensorlite::detail
