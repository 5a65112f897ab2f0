#include "tables/cells/world_names.h"

#include <unicode/dtfmtsym.h>
#include <unicode/locid.h>
#include <unicode/strenum.h>
#include <unicode/timezone.h>
#include <unicode/tznames.h>
#include <unicode/ucurr.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "core/fail.h"
#include "tables/cells/cells.h"

namespace tensorlite::detail {
namespace {

using icu::UnicodeString;

/// By `folded_hash`. The tables are never freed, so that threads may read files while the program
/// ends.
template <class Value>
using Named = std::unordered_map<std::uint64_t, Value>;

std::string utf8(const UnicodeString& text) {
  std::string result;
  return text.toUTF8String(result);
}

UnicodeString utf16(std::string_view text) {
  return UnicodeString::fromUTF8({text.data(), static_cast<std::int32_t>(text.size())});
}

template <class Value>
const Value* find(const Named<Value>& table, std::string_view name) {
  const auto found = table.find(folded_hash(name));
  return found == table.end() ? nullptr : &found->second;
}

std::vector<UnicodeString> listed(icu::StringEnumeration* owned) {
  const std::unique_ptr<icu::StringEnumeration> list(owned);
  std::vector<UnicodeString> names;
  UErrorCode status = U_ZERO_ERROR;
  while (const UnicodeString* const name = list ? list->snext(status) : nullptr) {
    names.push_back(*name);
  }
  return names;
}

using Currencies = std::set<std::string>;

void add_currency(const UChar* code, const char* locale, Named<Currencies>& table) {
  const std::string name = utf8(code);
  table[folded_hash(name)].insert(name);
  for (const UCurrNameStyle style :
       {UCURR_SYMBOL_NAME, UCURR_NARROW_SYMBOL_NAME, UCURR_LONG_NAME}) {
    UErrorCode status = U_ZERO_ERROR;
    std::int32_t length = 0;
    const UChar* const word = ucurr_getName(code, locale, style, nullptr, &length, &status);
    if (U_SUCCESS(status) != 0) {
      table[folded_hash(utf8({word, length}))].insert(name);
    }
  }
}

/// Each currency as English writes it, and as the country that has it does.
Named<Currencies> load_currencies() {
  Named<Currencies> table;
  UErrorCode status = U_ZERO_ERROR;
  const icu::LocalUEnumerationPointer codes(ucurr_openISOCurrencies(UCURR_COMMON, &status));
  while (const UChar* const code = uenum_unext(codes.getAlias(), nullptr, &status)) {
    add_currency(code, "en", table);
  }
  for (const char* const* country = icu::Locale::getISOCountries(); *country != nullptr;
       ++country) {
    status = U_ZERO_ERROR;
    icu::Locale locale("und", *country);
    locale.addLikelySubtags(status);
    std::array<UChar, 4> code{};
    if (ucurr_forLocale(locale.getName(), code.data(), code.size(), &status) == 3) {
      add_currency(code.data(), locale.getName(), table);
    }
  }
  // What people write, where ICU has another sign.
  for (const auto& sign :
       {std::pair("Fr", "CHF"), std::pair("SFr", "CHF"), std::pair("元", "CNY"),
        std::pair("원", "KRW"), std::pair("TL", "TRY"), std::pair("руб", "RUB")}) {
    table[folded_hash(sign.first)].insert(sign.second);
  }
  return table;
}

const Currencies* currencies_named(std::string_view unit) {
  static const auto* const table = new Named<Currencies>(load_currencies());
  return find(*table, unit);
}

struct Calendar {
  Named<int> months;
  Named<int> weekdays;

  /// A name that an earlier language has keeps that meaning.
  explicit Calendar(std::initializer_list<const char*> languages) {
    using Symbols = icu::DateFormatSymbols;
    for (const char* const language : languages) {
      UErrorCode status = U_ZERO_ERROR;
      const Symbols symbols(icu::Locale(language), status);
      for (const auto context : {Symbols::FORMAT, Symbols::STANDALONE}) {
        for (const auto width : {Symbols::WIDE, Symbols::ABBREVIATED}) {
          std::int32_t count = 0;
          const UnicodeString* names = symbols.getMonths(count, context, width);
          add(months, {names, static_cast<std::size_t>(count)});
          names = symbols.getWeekdays(count, context, width);
          add(weekdays, {names, static_cast<std::size_t>(count)});
        }
      }
    }
  }

  /// People also cut a name to three or four letters.
  static void add(Named<int>& table, std::span<const UnicodeString> names) {
    for (int i = 0; i < std::ssize(names); ++i) {
      for (const std::int32_t length : {names[i].length(), 4, 3}) {
        const auto is_alike = [&](const UnicodeString& other) {
          return other.compare(0, length, names[i], 0, length) == 0;
        };
        if (length == names[i].length() || std::ranges::count_if(names, is_alike) == 1) {
          table.emplace(folded_hash(utf8(names[i].tempSubString(0, length))), i + 1);
        }
      }
    }
  }
};

int position_in(Named<int> Calendar::*list, std::string_view word) {
  if (word.size() < 2) {
    return 0;
  }
  static const auto* const english = new Calendar({"en"});
  if (const int* const position = find(english->*list, word)) {
    return *position;
  }
  static const auto* const others =
      new Calendar({"de", "de_AT", "fr", "es", "it", "pt", "nl", "sv", "da", "nb", "fi", "pl", "cs",
                    "hu", "ro", "el", "tr", "ru", "uk"});
  const int* const position =
      find(others->*list, word == "Mrz" ? "Mär" : word);  // As Excel has it.
  return position == nullptr ? 0 : *position;
}

std::unique_ptr<icu::TimeZone> zone_named(const UnicodeString& name) {
  std::unique_ptr<icu::TimeZone> zone(icu::TimeZone::createTimeZone(name));
  return !zone || *zone == icu::TimeZone::getUnknown() ? nullptr : std::move(zone);
}

int offset_at(const icu::TimeZone& zone, double seconds, bool is_clock) {
  std::int32_t standard = 0;
  std::int32_t summer = 0;
  UErrorCode status = U_ZERO_ERROR;
  zone.getOffset(seconds * 1000, static_cast<UBool>(is_clock), standard, summer, status);
  return (standard + summer) / 1000;
}

void add_abbreviations(const icu::TimeZoneNames& names, Named<int>& table) {
  UErrorCode status = U_ZERO_ERROR;
  for (const UnicodeString& family : listed(names.getAvailableMetaZoneIDs(status))) {
    UnicodeString id;
    const std::unique_ptr<icu::TimeZone> zone =
        zone_named(names.getReferenceZoneID(family, "001", id));
    for (const UTimeZoneNameType type : {UTZNM_SHORT_STANDARD, UTZNM_SHORT_DAYLIGHT}) {
      UnicodeString name;
      if (zone && names.getMetaZoneDisplayName(family, type, name).isEmpty() == 0) {
        table.emplace(folded_hash(utf8(name)),
                      zone->getRawOffset() / 1000 + (type == UTZNM_SHORT_DAYLIGHT ? 3600 : 0));
      }
    }
  }
}

/// Where zones share an abbreviation, it means what it does in English.
Named<int> load_abbreviations() {
  Named<int> table{{folded_hash("BST"), 3600}};  // ICU also has it for the Bering Sea.
  UErrorCode status = U_ZERO_ERROR;
  for (const char* const locale : {"en_US", "en_GB", "en_IN", "de", ""}) {
    const std::unique_ptr<icu::TimeZoneNames> names(
        *locale != 0 ? icu::TimeZoneNames::createInstance(icu::Locale(locale), status)
                     : icu::TimeZoneNames::createTZDBInstance(icu::Locale::getUS(), status));
    if (names && U_SUCCESS(status) != 0) {
      add_abbreviations(*names, table);
    }
  }
  return table;
}

}  // namespace

bool is_currency(std::string_view unit) { return currencies_named(unit) != nullptr; }

bool can_be_same_unit(std::string_view a, std::string_view b) {
  if (a == b || folded_hash(a) == folded_hash(b)) {
    return true;
  }
  const Currencies* const first = currencies_named(a);
  const Currencies* const second = currencies_named(b);
  return first != nullptr && second != nullptr &&
         std::ranges::find_first_of(*first, *second) != first->end();
}

int month_named(std::string_view word) { return position_in(&Calendar::months, word); }

bool is_weekday(std::string_view word) { return position_in(&Calendar::weekdays, word) > 0; }

std::optional<int> offset_of_zone(std::string_view name, double clock) {
  if (name.find('/') != std::string_view::npos) {
    const std::unique_ptr<icu::TimeZone> zone = zone_named(utf16(name));
    return zone ? std::optional(offset_at(*zone, clock, true)) : std::nullopt;
  }
  static const auto* const abbreviations = new Named<int>(load_abbreviations());
  const int* const offset = find(*abbreviations, name);
  return offset == nullptr ? std::nullopt : std::optional(*offset);
}

ZoneRules rules_of_zone(const std::string& name) {
  const std::shared_ptr<const icu::TimeZone> zone = zone_named(utf16(name));
  return zone ? [zone](double seconds) { return offset_at(*zone, seconds, false); } : ZoneRules();
}

std::optional<std::string> zone_with(std::span<const SeenOffset> seen) {
  const int first = seen.front().offset;
  if (std::ranges::count(seen, first, &SeenOffset::offset) == std::ssize(seen)) {
    return text("GMT{}{:02}:{:02}", first < 0 ? '-' : '+', std::abs(first) / 3600,
                std::abs(first) / 60 % 60);
  }
  UErrorCode status = U_ZERO_ERROR;
  for (const UnicodeString& name : listed(icu::TimeZone::createTimeZoneIDEnumeration(
           UCAL_ZONE_TYPE_CANONICAL_LOCATION, nullptr, nullptr, status))) {
    const std::unique_ptr<icu::TimeZone> zone = zone_named(name);
    if (zone && std::ranges::all_of(seen, [&](const SeenOffset& each) {
          return offset_at(*zone, each.seconds, false) == each.offset;
        })) {
      return utf8(name);
    }
  }
  return std::nullopt;
}

}  // namespace tensorlite::detail
