#include "tables/pages/chart.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "core/fail.h"
#include "tables/cells/dates.h"
#include "tables/pages/html.h"

namespace tensorlite::detail::page {
namespace {

// In the drawing's units, which are pixels on a page of full width.
constexpr double height = 330;
constexpr double top = 12;
constexpr double right = 22;
constexpr double bottom = 46;
constexpr double letter_width = 7.5;

}  // namespace

Axis::Axis(std::string name, std::span<const double> values, bool may_be_logarithmic)
    : title(std::move(name)) {
  constexpr double largest = 1e300;  // So that differences are finite.
  low = largest;
  high = -largest;
  for (const double value : values) {
    if (std::abs(value) < largest) {
      low = std::min(low, value);
      high = std::max(high, value);
    }
  }
  if (low > high) {
    low = high = 0;
  }
  if (high - low <= std::max(std::abs(high) * 1e-12, 1 / largest)) {
    const double margin = std::abs(high) > 1 / largest ? std::abs(high) / 10 : 1;
    low -= margin;
    high += margin;
  }
  is_logarithmic_ = may_be_logarithmic && low > 0 && high > 10 * low;
  if (is_logarithmic_) {
    title += " (log scale)";
    mark_decades();
  } else {
    mark_evenly();
  }
}

Axis Axis::at(std::string title, std::vector<double> values) {
  Axis axis(std::move(title), values);
  std::sort(values.begin(), values.end());
  values.erase(std::unique(values.begin(), values.end()), values.end());
  axis.is_logarithmic_ = true;
  axis.low = values.front() / 1.2;
  axis.high = values.back() * 1.2;
  axis.ticks = std::move(values);
  return axis;
}

Axis Axis::of_dates(std::string title, std::span<const double> seconds) {
  namespace chrono = std::chrono;
  Axis axis(std::move(title), seconds);
  if (!is_in_calendar(axis.low) || !is_in_calendar(axis.high)) {
    return axis;
  }
  const double days = (axis.high - axis.low) / seconds_per_day;
  if (days < 90) {
    axis.mark_clock();
    axis.label_ = [days](double tick) { return date_text(tick).substr(0, days < 3 ? 16 : 10); };
    return axis;
  }
  const int months = days < 180    ? 1
                     : days < 550  ? 3
                     : days < 1100 ? 6
                                   : 12 * static_cast<int>(1 + days / 2200);
  axis.ticks.clear();
  for (int month = 0; month < 12 * 10'000; month += months) {
    const chrono::sys_days first(chrono::year(month / 12) / (month % 12 + 1) / 1);
    const double tick = static_cast<double>(first.time_since_epoch().count()) * seconds_per_day;
    if (tick >= axis.low && tick <= axis.high) {
      axis.ticks.push_back(tick);
    }
  }
  axis.label_ = [months](double tick) { return date_text(tick).substr(0, months < 12 ? 7 : 4); };
  return axis;
}

Axis Axis::of_times(std::string title, std::span<const double> seconds) {
  Axis axis(std::move(title), seconds);
  axis.mark_clock();
  std::erase_if(axis.ticks, [](double tick) { return tick < 0; });
  axis.label_ = [](double tick) {
    const std::string time = time_text(tick);
    return time.substr(0, time.size() - (time.ends_with(":00") ? 3 : 0));
  };
  return axis;
}

void Axis::mark_clock() {
  const double least_step = (high - low) / 6;
  double step = std::ceil(least_step / seconds_per_day) * seconds_per_day;
  for (const double shorter : {43'200, 21'600, 10'800, 3600, 1800, 600, 300, 60, 10, 1}) {
    step = shorter >= least_step ? shorter : step;
  }
  ticks.clear();
  for (double index = std::ceil(low / step); index * step <= high; ++index) {
    ticks.push_back(index * step);
  }
}

void Axis::mark_evenly() {
  const double margin = (high - low) / 50;
  const double least_step = (high - low) / 6;
  const double unit = std::pow(10.0, std::floor(std::log10(least_step)));
  const double ratio = least_step / unit;
  const double step = unit * (ratio <= 1 ? 1 : ratio <= 2 ? 2 : ratio <= 5 ? 5 : 10);
  low -= low == 0 ? 0 : margin;
  high += margin;
  for (auto index = static_cast<std::int64_t>(std::ceil(low / step)); index * step <= high;
       ++index) {
    ticks.push_back(index * step);
  }
}

void Axis::mark_decades() {
  low /= 1.15;
  high *= 1.15;
  const double decades = std::log10(high) - std::log10(low);
  const int stride = 1 + static_cast<int>(decades / 8);
  for (auto power = static_cast<int>(std::floor(std::log10(low))); power <= std::log10(high);
       power += stride) {
    for (const double digit : {1, 2, 5}) {
      const double tick = digit * std::pow(10.0, power);
      if (tick >= low && tick <= high && (digit == 1 || decades < 3)) {
        ticks.push_back(tick);
      }
    }
  }
}

double Axis::position(double value) const {
  const auto scaled = [this](double x) { return is_logarithmic_ ? std::log(x) : x; };
  return (scaled(value) - scaled(low)) / (scaled(high) - scaled(low));
}

std::string Axis::label(double tick) const {
  if (label_) {
    return label_(tick);
  }
  if (low > 1000 && high < 2200 && tick == std::round(tick)) {  // These may be years.
    return text("{:.0f}", tick);
  }
  const double size = std::max(std::abs(low), std::abs(high));
  const int digits = 4 + static_cast<int>(std::max(0.0, std::log10(size / (high - low))));
  return size < 2e4 || digits > 4 ? number(tick, digits) : compact(tick, digits);
}

Chart::Chart(Axis x, Axis y, bool is_wide)
    : x_(std::move(x)), y_(std::move(y)), is_wide_(is_wide), width_(is_wide ? 900 : 436) {
  for (const double tick : y_.ticks) {
    left_ = std::max(left_, 32 + letter_width * static_cast<double>(y_.label(tick).size()));
  }
}

Point Chart::place(Point point) const {
  return {left_ + x_.position(point.x) * (width_ - left_ - right),
          height - bottom - y_.position(point.y) * (height - top - bottom)};
}

std::vector<Point> Chart::placed(std::span<const Point> points) const {
  std::vector<Point> places;
  for (const Point point : points) {
    if (const Point at = place(point); std::abs(at.x) <= width_ && std::abs(at.y) <= height) {
      places.push_back(at);
    }
  }
  return places;
}

void Chart::line(std::span<const Point> points, std::size_t series) {
  if (points.size() == 1) {
    marks(points, series);
  }
  std::string corners;
  for (const Point at : placed(points)) {
    corners += text("{:.1f},{:.1f} ", at.x, at.y);
  }
  shapes_ += text("<polyline class=\"line {}\" points=\"{}\"/>\n", colour(series), corners);
}

void Chart::circles(std::span<const Point> points, std::string_view style, double radius) {
  shapes_ += text("<g class=\"{}\">", style);
  for (const Point at : placed(points)) {
    shapes_ += text(R"(<circle cx="{:.1f}" cy="{:.1f}" r="{}"/>)", at.x, at.y, radius);
  }
  shapes_ += "</g>\n";
}

void Chart::marks(std::span<const Point> points, std::size_t series) {
  circles(points, "marks " + colour(series), 3.5);
}

void Chart::cloud(std::span<const Point> points) {
  circles(points, "cloud c0", points.size() > 200 ? 2 : 3.5);
}

void Chart::column(double left_edge, double right_edge, double value) {
  const std::vector<Point> corners =
      placed(std::vector<Point>{{left_edge, value}, {right_edge, 0}});
  if (corners.size() == 2 && value > 0) {
    const double tall = std::max(corners[1].y - corners[0].y, 1.0);
    shapes_ +=
        text(R"(<rect class="marks c0" x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"/>)",
             corners[0].x, corners[1].y - tall, (corners[1].x - corners[0].x) * 0.9, tall);
  }
}

void Chart::guide(Point from, Point to) {
  if (const std::vector<Point> ends = placed(std::vector{from, to}); ends.size() == 2) {
    shapes_ += text("<path class=\"guide\" d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\"/>\n", ends[0].x,
                    ends[0].y, ends[1].x, ends[1].y);
  }
}

std::string Chart::axes() const {
  const Point first = place({x_.low, y_.low});
  const Point last = place({x_.high, y_.high});
  std::string grid;
  std::string labels;
  double free_from = 0;
  for (const double tick : x_.ticks) {
    const double x = place({tick, y_.low}).x;
    const std::string label = x_.label(tick);
    const double half = letter_width * static_cast<double>(label.size()) / 2;
    grid += text("M{:.1f} {:.1f}V{:.1f}", x, first.y, last.y);
    if (x - half >= free_from && x + half <= width_) {
      labels += text(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="middle">{}</text>)", x,
                     first.y + 18, label);
      free_from = x + half + letter_width;
    }
  }
  for (const double tick : y_.ticks) {
    const double y = place({x_.low, tick}).y;
    grid += text("M{:.1f} {:.1f}H{:.1f}", first.x, y, last.x);
    labels += text(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="end">{}</text>)", first.x - 7, y + 4,
                   y_.label(tick));
  }
  constexpr std::size_t longest_title = 38;
  return text(R"svg(<path class="grid" d="{}"/>{}
<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>
<text transform="translate(13 {:.1f}) rotate(-90)" text-anchor="middle">{}</text>
)svg",
              grid, labels, (first.x + last.x) / 2, height - 6, escape(x_.title, longest_title),
              (first.y + last.y) / 2, escape(y_.title, longest_title));
}

std::string Chart::figure(std::string_view caption_words) const {
  return text(R"(<figure>
<div class="scroll"><svg class="{}" viewBox="0 0 {} {}" role="img" aria-label="{} against {}">
{}{}</svg></div><figcaption>{}</figcaption></figure>
)",
              is_wide_ ? "wide" : "", width_, height, escape(y_.title), escape(x_.title), axes(),
              shapes_, escape(caption_words));
}

}  // namespace tensorlite::detail::page
