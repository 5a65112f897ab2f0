#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

namespace tensorlite::detail::page {

struct Point {
  double x = 0;
  double y = 0;
};

/// A range that is widened to hold what is drawn, and the marks along it.
class Axis {
 public:
  /// `values` that are not finite are passed over. With `may_be_logarithmic` it is, if they are all
  /// positive and span more than a factor of ten.
  Axis(std::string name, std::span<const double> values, bool may_be_logarithmic = false);
  /// Marks only the given values, which are positive, on a logarithmic scale.
  [[nodiscard]] static Axis at(std::string title, std::vector<double> values);
  /// For seconds since 1970, and since midnight.
  [[nodiscard]] static Axis of_dates(std::string title, std::span<const double> seconds);
  [[nodiscard]] static Axis of_times(std::string title, std::span<const double> seconds);

  /// From 0 to 1.
  [[nodiscard]] double position(double value) const;
  [[nodiscard]] std::string label(double tick) const;

  std::string title;
  std::vector<double> ticks;
  double low = 0;
  double high = 1;

 private:
  void mark_evenly();
  void mark_decades();
  /// At multiples of a round number of seconds, minutes, hours or days.
  void mark_clock();

  bool is_logarithmic_ = false;
  std::function<std::string(double)> label_;  // Empty for numbers.
};

/// An SVG drawing with two axes. Points that are not finite are left out.
class Chart {
 public:
  /// A wide one takes the page's width, and the others half of it.
  Chart(Axis x, Axis y, bool is_wide = false);

  void line(std::span<const Point> points, std::size_t series);
  void marks(std::span<const Point> points, std::size_t series);
  /// Small and translucent, so that their density shows.
  void cloud(std::span<const Point> points);
  void column(double left_edge, double right_edge, double value);
  /// A dashed line to compare with.
  void guide(Point from, Point to);

  [[nodiscard]] std::string figure(std::string_view caption_words) const;

 private:
  [[nodiscard]] Point place(Point point) const;
  [[nodiscard]] std::vector<Point> placed(std::span<const Point> points) const;
  void circles(std::span<const Point> points, std::string_view style, double radius);
  [[nodiscard]] std::string axes() const;

  Axis x_;
  Axis y_;
  bool is_wide_;
  double width_;
  double left_ = 0;  // The room for the y axis.
  std::string shapes_;
};

}  // namespace tensorlite::detail::page
