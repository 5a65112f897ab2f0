#include "tables/features/times.h"

#include <cmath>
#include <map>

#include "tables/cells/dates.h"
#include "tables/features/column_roles.h"

namespace tensorlite::detail {
namespace {

constexpr double week = 7 * seconds_per_day;
/// Of whole weeks, so that a date moved back by it has the same weekday.
constexpr double year = 52 * week;

}  // namespace

void mark_times(std::vector<FittedFeature>& features, const Table& sample,
                const std::string& named) {
  std::map<std::string, double> periods;
  for (const FittedFeature& fitted : features) {
    if (fitted.feature.kind != Feature::Kind::numeric || fitted.scale == 0) {
      continue;
    }
    const Column& column = sample.column(fitted.feature.column);
    if (column.name() == named || is_time(column)) {
      // A model cannot tell what is due to the month from what is due to the time, so it is right
      // only for a time and a month that go together.
      const bool has_seasons =
          column.kind() == ColumnKind::date && fitted.maximum - fitted.minimum >= year + week;
      periods[column.name()] = has_seasons ? year : 0;
    }
  }
  for (FittedFeature& fitted : features) {
    if (is_scaled(fitted.feature) && periods.contains(fitted.feature.column)) {
      fitted.period = periods[fitted.feature.column];
    }
  }
}

double known_time(const FittedFeature& fitted, double x) {
  if (!fitted.period || std::isnan(x) || x <= fitted.maximum) {
    return x;
  }
  const double period = *fitted.period;
  return period > 0 ? std::clamp(x - period * std::ceil((x - fitted.maximum) / period),
                                 fitted.minimum, fitted.maximum)
                    : fitted.maximum;
}

}  // namespace tensorlite::detail
