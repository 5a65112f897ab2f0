#include "tables/files/column_kind.h"

#include <algorithm>
#include <unordered_map>

#include "core/fail.h"
#include "tables/cells/dates.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

/// Tells "3.1, 4.7, oops" from real categories such as "2, 4, 5more" or ticket numbers.
bool are_strays(const Tally& others, const Tally& values) {
  return (others.cells <= 2 && others.cells * 3 <= values.cells) ||
         (values.has_many_values() &&
          (others.examples.size() <= 3 || others.cells * 20 <= values.cells));
}

bool is_all(const Tally& values, const Tally& others) {
  return values.cells > 0 && (others.cells == 0 || are_strays(others, values));
}

/// "R12.50" and "12 kr" are money, while "R2" and "TOP10" are names and "1.5K" is a thousand more.
bool is_money(const UnitSorts& word, const Sorts& sorts) {
  const bool has_form = word.unit.size() == 1
                            ? word.has_amount && !word.always_follows && sorts.units.size() == 1
                            : word.has_amount || word.always_follows || word.always_stands_apart;
  const bool may_mix = word.unit.size() >= 3 || sorts.bare.cells == 0;
  return (has_form && may_mix && is_currency(word.unit)) ||
         unit_form(word.unit) == UnitForm::word_with_symbol;
}

/// Whether the words beside a column's numbers are its unit.
bool words_are_units(const RawColumn& column, const Sorts& sorts) {
  if (sorts.worded.cells == 0 || column.format != nullptr) {
    return !sorts.has_more_units;  // A format is asked about each one.
  }
  // A few that come again and again, as "36 months" and "60 months" do, are categories.
  const bool are_choices = !column.wanted && sorts.numbers.cells == 0 &&
                           !sorts.worded.has_many_values() &&
                           sorts.worded.cells >= 2 * std::ssize(sorts.worded.examples) &&
                           std::ranges::none_of(sorts.units, &UnitSorts::has_amount);
  if (are_choices || sorts.has_more_units) {
    return false;
  }
  const UnitSorts& first = sorts.units[0];
  const bool is_measure = sorts.units.size() == 1 && sorts.bare.cells == 0 &&
                          first.always_follows && (first.always_stands_apart || first.has_amount);
  return is_measure || std::ranges::all_of(sorts.units, [&](const UnitSorts& each) {
           return !each.has_word || is_money(each, sorts);
         });
}

struct Numbers {
  Tally values;
  Tally others;
};

Numbers numbers_in(const RawColumn& column, const Sorts& sorts) {
  Numbers sorted{sorts.numbers, sorts.others};
  if (words_are_units(column, sorts)) {
    sorted.values.add(sorts.worded);
    return sorted;
  }
  // A word that is not the commonest unit is the one to name.
  const auto usual = std::ranges::max_element(sorts.units, {}, [](auto& u) { return u.all.cells; });
  const auto odd = std::ranges::find_if(
      sorts.units, [&](const UnitSorts& each) { return each.has_word && &each != &*usual; });
  sorted.others.add(sorts.worded);
  if (sorts.others.cells == 0 && odd != sorts.units.end()) {
    sorted.others.place = odd->all.place;
  }
  return sorted;
}

bool has_dates(const Sorts& sorts) {
  if (sorts.has_compact_months) {  // Other numbers may look like a few of these.
    return sorts.not_dates.cells == 0 && sorts.dates.examples.size() >= 6;
  }
  const bool may_be_numbers =
      sorts.has_compact_dates && sorts.not_dates.cells > 0 &&
      (!sorts.dates.has_many_values() || sorts.not_dates.examples.size() > 3);
  const bool may_be_seasons = sorts.could_be_seasons && sorts.dates.examples.size() > 1;
  return !may_be_numbers && !may_be_seasons && is_all(sorts.dates, sorts.not_dates);
}

std::string fix_for_stray(const RawColumn& column, const Tally& strays) {
  return text("{}{}",
              column.wanted ? "Correct or empty it, or name it as missing (--missing)."
                            : text("Correct or empty it, name it as missing (--missing), or {}.",
                                   keep_as_text),
              strays.starts_the_table && strays.cells == 1
                  ? " If this line is the header, give the number of lines above it (--skip-lines)."
                    " If it gives units, remove it."
                  : "");
}

void refuse_other_units(const RawColumn& column, const Sorts& sorts) {
  for (auto each = sorts.units.begin(); each != sorts.units.end(); ++each) {
    const std::string problem =
        column.format != nullptr ? unit_problem(*column.format, each->unit, 0) : "";
    if (!problem.empty()) {
      refuse_any(each->all, problem);
    }
    for (const UnitSorts& earlier : std::span(sorts.units.begin(), each)) {
      if (!can_be_same_unit(each->unit, earlier.unit)) {
        refuse_any(each->all, text("has another unit than the {} before it. Convert it, or {}.",
                                   shown(earlier.unit), keep_as_text));
      }
    }
  }
  if (!sorts.units.empty() && sorts.units[0].unit == "%") {
    refuse_any(sorts.bare,
               "lacks the % that others in the column have, and could be a hundred times too "
               "large. Write them all alike.");
  }
  if (sorts.misfits.cells > 0) {
    refuse_any(sorts.misfits, unit_problem(*column.format, "", std::numeric_limits<double>::max()));
  }
}

/// As in '01.31.2024', which is a date only if the month comes first.
bool is_date_but_for_points(std::string quoted) {
  std::erase(quoted, '\'');
  std::ranges::replace(quoted, '.', '/');
  const DateMeanings date = parse_date(quoted);
  return date.month_first && !date.day_first;
}

}  // namespace

void refuse_any(const Tally& tally, std::string_view problem) {
  if (tally.cells > 0) {
    fail("{} {}", tally.place, problem);
  }
}

bool has_codes(const Sorts& sorts) {
  // Long numbers that never repeat lose nothing by being rounded, and may be nanoseconds.
  const bool repeats =
      sorts.long_spellings.size() < 2000 && sorts.long_codes > sorts.long_spellings.size();
  return sorts.has_only_digits && (sorts.has_padded || repeats);
}

ColumnKind kind_of(const RawColumn& column, const Sorts& sorts) {
  if (column.wanted || !column.is_text) {
    return column.wanted.value_or(ColumnKind::numeric);
  }
  if (has_dates(sorts)) {
    return ColumnKind::date;
  }
  if (!column.is_target && is_all(sorts.times, sorts.not_times)) {
    return ColumnKind::time;
  }
  if (has_codes(sorts)) {
    return ColumnKind::categorical;
  }
  const Numbers numbers = numbers_in(column, sorts);
  return is_all(numbers.values, numbers.others) ? ColumnKind::numeric : ColumnKind::categorical;
}

void refuse_strays(const RawColumn& column, const Sorts& sorts, ColumnKind kind) {
  if (kind == ColumnKind::date) {
    refuse_any(sorts.not_dates, text("is not a date, such as 2024-01-31. {}",
                                     fix_for_stray(column, sorts.not_dates)));
  } else if (kind == ColumnKind::time) {
    refuse_any(sorts.not_times,
               text("is not a time, such as 16:45. {}", fix_for_stray(column, sorts.not_times)));
  } else if (kind == ColumnKind::numeric && column.is_text) {
    const Numbers numbers = numbers_in(column, sorts);
    refuse_any(
        numbers.others,
        text("is not a number{}. {}",
             column.wanted ? "" : text(", as {} of the column's cells are", numbers.values.cells),
             fix_for_stray(column, numbers.others)));
    refuse_other_units(column, sorts);
  }
}

std::optional<std::string> doubt_about_categories(const Sorts& sorts) {
  const auto mostly = [](std::string_view what, const Tally& others) {
    return text("is mostly {}, but is read as categories because of {}.", what, others.examples[0]);
  };
  Tally not_numbers = sorts.others;
  not_numbers.add(sorts.worded);
  if (sorts.numbers.cells > not_numbers.cells && not_numbers.cells > 0) {
    return mostly("numbers", not_numbers);
  }
  if (sorts.not_dates.has_many_values() &&
      std::ranges::all_of(sorts.not_dates.examples, is_date_but_for_points)) {
    return text(
        "is read as categories, since a date with points has its day first and {} has not. For "
        "dates, write them as 2024-01-31 or 01/31/2024.",
        sorts.not_dates.examples[0]);
  }
  if (sorts.dates.cells > sorts.not_dates.cells && sorts.not_dates.cells > 0 &&
      !sorts.could_be_seasons) {
    return mostly("dates", sorts.not_dates);
  }
  if (sorts.times.cells > sorts.not_times.cells && sorts.not_times.cells > 0) {
    return mostly("times", sorts.not_times);
  }
  std::unordered_map<std::uint64_t, std::string_view> seen;
  TextRoom own;
  TextRoom other;
  for (const std::string& cell : sorts.spellings.texts()) {
    const std::string_view first = seen.emplace(folded_hash(cell), cell).first->second;
    if (composed(first, other) != composed(cell, own)) {
      return text(
          "has {} and {}, which differ only in case, spaces or a full stop, as separate "
          "categories.",
          shown(first), shown(cell));
    }
  }
  return std::nullopt;
}

}  // namespace tensorlite::detail
