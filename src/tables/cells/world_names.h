#pragma once

// The names of currencies, months and time zones, from ICU. Each list is loaded on first use.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace tensorlite::detail {

/// Whether it is a currency's code, or its sign or name anywhere: "EUR", "US$", "kr", "zł".
[[nodiscard]] bool is_currency(std::string_view unit);
/// Whether they are the same, or can name the same currency as "$" and "USD" do.
[[nodiscard]] bool can_be_same_unit(std::string_view a, std::string_view b);

/// From 1, for a name or its abbreviation in English or another of Europe's larger languages.
/// Otherwise 0.
[[nodiscard]] int month_named(std::string_view word);
[[nodiscard]] bool is_weekday(std::string_view word);

/// The seconds by which "CEST" or "Europe/Paris" is ahead of UTC when its clocks show `clock`.
[[nodiscard]] std::optional<int> offset_of_zone(std::string_view name, double clock);

/// Gives the seconds by which a zone is ahead of UTC at a moment. It does not allocate.
using ZoneRules = std::function<int(double seconds)>;
/// Empty if there is no zone of that name.
[[nodiscard]] ZoneRules rules_of_zone(const std::string& name);

struct SeenOffset {
  double seconds;
  int offset;
};
/// The name of a zone that has each of these offsets at its moment, if there is one.
[[nodiscard]] std::optional<std::string> zone_with(std::span<const SeenOffset> seen);

}  // namespace tensorlite::detail
