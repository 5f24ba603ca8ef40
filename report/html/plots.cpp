// Draws the plots of profiles and sweeps.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "report/html/svg.hpp"

namespace glmfeed::report {
namespace {

class Axes {
 public:
  static constexpr double height = 290;

  explicit Axes(const LinePlot& plot) {
    double most = 1e-9;
    for (const Series& series : plot.series) {
      for (const auto& [x, y] : series.points) {
        ticks_.insert(x);
        most = std::max(most, y);
      }
    }
    step_ = tick_step(most);
    steps_ = static_cast<int>(std::ceil(most / step_));
  }

  [[nodiscard]] double x(double value) const {
    const double span = std::log(*ticks_.rbegin() / *ticks_.begin());
    return left + 20 +
           (right - left - 40) * (span > 0 ? std::log(value / *ticks_.begin()) / span : 0.5);
  }
  [[nodiscard]] double y(double value) const {
    return bottom - (bottom - top) * value / (steps_ * step_);
  }

  [[nodiscard]] std::string draw(const LinePlot& plot) const {
    std::string out = text_at(0, 14, "start", plot.y_label) +
                      text_at((left + right) / 2, height - 6, "middle", plot.x_label);
    for (int i = 0; i <= steps_; ++i) {
      out += fmt::format("<path class=\"grid\" d=\"M{} {:.1f}H{}\"/>\n", left, y(i * step_), right);
      out += text_at(left - 6, y(i * step_) + 4, "end", fmt::format("{:g}", i * step_));
    }
    double free_from = 0;
    for (const double tick : ticks_) {
      const std::string label = plot.x_text(tick);
      const double half = 3.6 * static_cast<double>(label.size()) + 2;
      if (x(tick) - half < free_from) continue;
      free_from = x(tick) + half;
      out += text_at(x(tick), bottom + 18, "middle", label);
    }
    return out;
  }

  static constexpr double left = 48;
  static constexpr double right = plot_width - 120;
  static constexpr double top = 30;
  static constexpr double bottom = height - 42;

 private:
  std::set<double> ticks_;
  double step_;
  int steps_;
};

}  // namespace

std::string to_svg(const LinePlot& plot) {
  const Axes axes(plot);
  std::string out = axes.draw(plot);
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const Series& series = plot.series[i];
    const char* colour = colours.at(i % colours.size());
    const auto dot = [&](double x, double y, std::string_view tip) {
      out += fmt::format(
          "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"4\" fill=\"{}\"><title>{}</title></circle>\n", x,
          y, colour, escaped(tip));
    };
    std::string line;
    for (const auto& [x, y] : series.points) {
      line += fmt::format("{:.1f},{:.1f} ", axes.x(x), axes.y(y));
      dot(axes.x(x), axes.y(y), fmt::format("{}: {:.3g} {}", series.name, y, plot.y_label));
    }
    out += fmt::format("<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"/>\n",
                       line, colour);
    const double legend = Axes::top + 18 * static_cast<double>(i);
    dot(Axes::right + 14, legend, series.name);
    out += text_at(Axes::right + 24, legend + 4, "start", series.name);
  }
  if (plot.ringed) {
    out += fmt::format(
        "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"9\" fill=\"none\" stroke=\"currentColor\" "
        "stroke-width=\"1.5\"/>\n",
        axes.x(plot.ringed->first), axes.y(plot.ringed->second));
  }
  return svg(Axes::height, plot.title, out);
}

std::string to_svg(const BarPlot& plot) {
  constexpr double row_height = 22;
  constexpr size_t longest_label = 28;
  double most = 1e-12;
  double left = 0;
  for (const auto& [label, value] : plot.bars) {
    most = std::max(most, value);
    left = std::max(left, 7 * static_cast<double>(printable(label, longest_label).size()) + 20);
  }
  std::string out;
  double y = 8;
  for (const auto& [label, value] : plot.bars) {
    const double length = (plot_width - left - 90) * std::max(0.0, value) / most;
    out += text_at(left - 8, y + 12, "end", printable(label, longest_label));
    out += fmt::format("<rect x=\"{:.1f}\" y=\"{}\" width=\"{:.1f}\" height=\"16\" fill=\"{}\"/>\n",
                       left, y, length, colours[0]);
    out += text_at(left + length + 6, y + 12, "start", fmt::format("{:.3g} {}", value, plot.unit));
    y += row_height;
  }
  return svg(y, plot.title, out);
}

}  // namespace glmfeed::report
