#include "tables/cells/local_numbers.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "tables/cells/cells.h"
#include "tables/cells/plain_number.h"
#include "tables/cells/unicode.h"

namespace tensorlite::detail {
namespace {

constexpr std::size_t longest_number = 400;
constexpr std::size_t longest_unit = 15;

/// The number as `parse_plain_number` takes it.
class Plain {
 public:
  void add(std::string_view text) { size_ += text.copy(bytes_.data() + size_, text.size()); }
  std::size_t take_digits(std::string_view& cell) {
    const std::size_t count = std::ranges::find_if_not(cell, is_digit) - cell.begin();
    add(cell.substr(0, count));
    cell.remove_prefix(count);
    return count;
  }
  [[nodiscard]] std::string_view text() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, longest_number + 4> bytes_;
  std::size_t size_ = 0;
};

/// What stands around the digits.
struct Surroundings {
  int signs = 0;
  int open_brackets = 0;
  bool is_negative = false;

  /// Whether `c` is no part of a unit.
  bool take(char c, bool is_after) {
    const bool is_sign = c == '-' || (!is_after && (c == '+' || c == '('));
    signs += is_sign ? 1 : 0;
    is_negative = is_negative || (is_sign && c != '+');
    open_brackets += c == '(' && !is_after ? 1 : c == ')' && is_after ? -1 : 0;
    return is_sign || c == ' ' || (c == ')' && is_after);
  }

  std::string_view unit_in(std::string_view side, bool is_after) {
    while (!side.empty() && take(side.front(), is_after)) {
      side.remove_prefix(1);
    }
    while (!side.empty() && take(side.back(), is_after)) {
      side.remove_suffix(1);
    }
    return side;
  }
};

bool is_currency_code(std::string_view unit) {
  return unit.size() == 3 && std::ranges::all_of(unit, [](char c) { return c >= 'A' && c <= 'Z'; });
}

bool set_unit(std::string_view unit, LocalNumber& number) {
  if (unit.size() > longest_unit) {
    return false;
  }
  const UnitForm form = unit.empty() || unit == "%" ? UnitForm::symbol : unit_form(unit);
  number.unit = unit;
  number.has_word = form != UnitForm::symbol;
  number.is_amount = number.is_amount || form == UnitForm::word_with_symbol;
  return form != UnitForm::other;
}

/// Leaves only the digits and what lies between them. False if the rest is not a sign and a unit.
bool strip(std::string_view& cell, char decimal, LocalNumber& number, bool& is_negative) {
  std::size_t first = std::ranges::find_if(cell, is_digit) - cell.begin();
  std::size_t end = cell.rend() - std::find_if(cell.rbegin(), cell.rend(), is_digit);
  // The point of ".5" is the number's, and that of "Rs.5" is not.
  const auto is_letter = [](char c) { return (c | 0x20) >= 'a' && (c | 0x20) <= 'z'; };
  first -= first > 0 && cell[first - 1] == decimal && (first < 2 || !is_letter(cell[first - 2]));
  std::string_view after = cell.substr(end);
  if (after == "/-") {  // Rupees and shillings end so, and are not negative.
    after = {};
  } else if (after.starts_with(decimal)) {  // "5.", or "5,-" for a whole amount.
    ++end;
    after.remove_prefix(std::min(after.find_first_not_of('-', 1), after.size()));
  }
  Surroundings around;
  const std::string_view before = cell.substr(0, first);
  const std::string_view prefix = around.unit_in(before, false);
  const std::string_view suffix = around.unit_in(after, true);
  cell = cell.substr(first, end - first);
  is_negative = around.is_negative;
  number.unit_follows = !suffix.empty();
  number.unit_stands_apart = number.unit_follows ? after.starts_with(' ') : before.ends_with(' ');
  number.is_amount = !prefix.empty() && !suffix.empty();
  const bool has_one_unit = !number.is_amount ||  // Or as in "$5 USD".
                            (unit_form(prefix) == UnitForm::symbol && is_currency_code(suffix));
  return around.signs <= 1 && around.open_brackets == 0 && has_one_unit &&
         set_unit(number.unit_follows ? suffix : prefix, number);
}

/// Accountants write an amount of nothing as a dash beside the currency.
std::optional<LocalNumber> parse_nil_amount(std::string_view cell) {
  Surroundings around;
  const std::string_view unit = around.unit_in(cell, true);
  LocalNumber number{.unit_stands_apart = true};
  if (around.signs != 1 || unit.empty() || unit == "%" || !set_unit(unit, number)) {
    return std::nullopt;
  }
  return number;
}

/// Takes the whole part. Its last group has three digits, and the others three or, as in India,
/// two.
bool take_groups(std::string_view& cell, char decimal, Plain& plain, LocalNumber& number) {
  const bool starts_with_zero = cell.starts_with('0');
  const std::size_t first = plain.take_digits(cell);
  const char separator = cell.empty() ? '\0' : cell[0];
  if (separator != other_mark(decimal) && separator != ' ' && separator != '\'') {
    return true;
  }
  number.is_amount = true;
  number.has_thousands = separator == other_mark(decimal);
  std::size_t inner = 0;
  std::size_t last = 0;
  while (cell.starts_with(separator)) {
    if (last != 0 && ((last != 3 && (last != 2 || first == 3 || separator != ',')) ||
                      (inner != 0 && last != inner))) {
      return false;
    }
    inner = last;
    cell.remove_prefix(1);
    last = plain.take_digits(cell);
    if (last == 0) {
      return false;
    }
  }
  return first >= 1 && first <= 3 && !starts_with_zero && last == 3;
}

}  // namespace

std::optional<LocalNumber> parse_local_number(std::string_view cell, char decimal) {
  TextRoom room;
  cell = with_plain_digits(cell, room);
  if (cell.empty() || cell.size() > longest_number) {
    return std::nullopt;
  }
  if (std::ranges::none_of(cell, is_digit)) {
    return parse_nil_amount(cell);
  }
  LocalNumber number;
  bool is_negative = false;
  Plain plain;
  const bool is_bare = is_digit(cell.front()) && is_digit(cell.back());
  if ((!is_bare && !strip(cell, decimal, number, is_negative)) ||
      !take_groups(cell, decimal, plain, number)) {
    return std::nullopt;
  }
  if (cell.starts_with(decimal)) {
    cell.remove_prefix(1);
    plain.add(".");
    plain.take_digits(cell);
    number.is_amount = true;
  }
  const bool is_percentage = number.unit == "%";
  if (!cell.empty() && ((cell[0] != 'e' && cell[0] != 'E') || is_percentage)) {
    return std::nullopt;
  }
  plain.add(is_percentage ? "e-2" : cell);
  if (!parse_plain_number(plain.text(), number.value)) {
    return std::nullopt;
  }
  number.value = is_negative ? -number.value : number.value;
  return number;
}

NumberMeanings::NumberMeanings(std::string_view cell) : with_point(parse_local_number(cell, '.')) {
  const bool has_mark = cell.find_first_of(".,") != std::string_view::npos || !is_ascii(cell);
  with_comma = has_mark ? parse_local_number(cell, ',') : with_point;
  if (!with_point || with_point->has_word) {
    if (const std::optional<double> special = parse_number(cell); special && std::isinf(*special)) {
      with_point = with_comma = LocalNumber{*special};
    }
  }
}

char NumberMeanings::doubtful_mark() const {
  if (!with_point || !with_comma || with_point->value == with_comma->value) {
    return '\0';
  }
  return with_point->has_thousands ? ',' : '.';
}

bool could_be_thousands(std::string_view cell) {
  cell.remove_prefix(cell.starts_with('-') || cell.starts_with('+') ? 1 : 0);
  return cell.size() >= 5 && cell.size() <= 7 && cell[0] != '0' && cell[cell.size() - 4] == '.' &&
         std::ranges::count_if(cell, is_digit) + 1 == std::ssize(cell);
}

}  // namespace tensorlite::detail
