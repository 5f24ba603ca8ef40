// Draws each kind of plot as SVG.
#include <algorithm>
#include <cmath>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/units.hpp"
#include "report/html/html.hpp"

namespace glmfeed::report {
namespace {

constexpr double plot_width = 520;
// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
constexpr std::array<const char*, colour_count> colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                                        "#56b4e9", "#d55e00", "#999"};

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     escaped(text));
}

// Centred labels along an x axis, from left to right.
class AxisLabels {
 public:
  explicit AxisLabels(double y) : y_(y) {}

  // Empty if the label would overlap the one before.
  std::string at(double x, const std::string& label) {
    const double half = 3.6 * static_cast<double>(label.size()) + 2;
    if (x - half < free_from_) return "";
    free_from_ = x + half;
    return text_at(x, y_, "middle", label);
  }

 private:
  double y_;
  double free_from_ = 0;
};

std::string captioned(const auto& plot, double height, const std::string& content) {
  return fmt::format(
      "<figure><figcaption><b>{0}</b><span>{1}</span></figcaption>\n"
      "<svg viewBox=\"0 0 {2} {3}\" role=\"img\" aria-label=\"{0}\">\n{4}</svg>\n</figure>\n",
      escaped(plot.title), escaped(plot.note), plot_width, height, content);
}

// A tick spacing of 1, 2 or 5 times a power of ten, so that at most six ticks cover `most`.
double tick_step(double most) {
  const double power = std::pow(10, std::floor(std::log10(most / 6)));
  for (const double factor : {1, 2, 5}) {
    if (6 * factor * power >= most) return factor * power;
  }
  return 10 * power;
}

// Maps values to places between two ends, with round ticks.
class Scale {
 public:
  Scale(double from, double to) : from_(from), to_(to) {}

  void include(double value) {
    if (!(std::abs(value) < 1e300)) return;
    least_ = std::min(least_, value);
    most_ = std::max(most_, value);
  }

  // Call it once all values are included.
  std::vector<double> ticks(double least_step) {
    if (!(least_ <= most_)) least_ = most_ = 0;
    const double span = std::max({most_ - least_, 1e-6 * std::abs(most_), 1e-300});
    const double step =
        std::max(tick_step(most_ > least_ ? span : std::max(1.0, span)), least_step);
    const double first = std::floor(least_ / step);
    const auto count = static_cast<int>(std::max(1.0, std::ceil(most_ / step) - first));
    std::vector<double> values;
    for (int i = 0; i <= count; ++i) values.push_back((first + i) * step);
    least_ = values.front();
    most_ = values.back();
    return values;
  }

  double operator()(double value) const {
    const double share = (value - least_) / (most_ - least_);
    return from_ + (to_ - from_) * (share > 0 ? std::min(share, 1.0) : 0);
  }

 private:
  double from_;
  double to_;
  double least_ = HUGE_VAL;
  double most_ = -HUGE_VAL;
};

using Ticks = std::vector<std::pair<double, std::string>>;  // Where each stands, and what it says.

// Round ratios between two logarithms: the finest series of which at most seven lie there.
Ticks ratio_ticks(double least, double most) {
  const std::vector<std::vector<double>> series{
      {1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8}, {1, 1.5, 2, 3, 5, 7}, {1, 2, 5}, {1, 3}, {1}};
  Ticks ticks;
  for (const std::vector<double>& leads : series) {
    ticks.clear();
    for (int power = -12; power <= 12; ++power) {
      for (const double lead : leads) {
        const double ratio = lead * std::pow(10, power);
        if (std::log(ratio) >= least && std::log(ratio) <= most)
          ticks.emplace_back(std::log(ratio), fmt::format("{:g}", ratio));
      }
    }
    if (ticks.size() <= 7) break;
  }
  return ticks;
}

// Over a narrow range, a logarithm's tick moves to the nearest ratio with few digits.
Ticks labelled(const std::vector<double>& ticks, bool are_logarithms) {
  const double step = ticks[1] - ticks[0];
  Ticks all;
  if (are_logarithms && step > 0.15) all = ratio_ticks(ticks.front(), ticks.back());
  if (all.size() >= 3 && all.size() <= 7) return all;
  all.clear();
  const int digits = std::clamp(static_cast<int>(std::ceil(1.1 - std::log10(step))), 1, 12);
  for (const double tick : ticks) {
    const double ratio = parse_number(fmt::format("{:.{}e}", std::exp(tick),
                                                  digits - 1 - (tick < 0 && digits > 1 ? 1 : 0)))
                             .value_or(NAN);
    all.emplace_back(are_logarithms ? std::log(ratio) : tick,
                     fmt::format("{:g}", are_logarithms ? ratio : tick));
  }
  return all;
}

std::string rule(double x1, double y1, double x2, double y2, bool is_axis) {
  return fmt::format("<path {} d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\"/>\n",
                     is_axis ? "stroke=\"#888\"" : "class=\"grid\"", x1, y1, x2, y2);
}

std::string dot_at(double x, double y, std::string_view colour, std::string_view tip) {
  return fmt::format(
      "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"3.5\" fill=\"{}\"><title>{}</title></circle>\n", x,
      y, colour, escaped(tip));
}

size_t legend_length(const CurvePlot& plot) {
  size_t length = 8;
  for (const Series& series : plot.series)
    length = std::clamp<size_t>(series.name.size(), length, 24);
  return length;
}

// The ends of a point's band, which are the point itself if it has none.
std::pair<double, double> band_at(const Series& series, size_t i) {
  const double value = series.points[i].second;
  if (series.margins.empty() || std::isnan(series.margins[i])) return {value, value};
  return {value - series.margins[i],
          value + (series.upper_margins.empty() ? series.margins : series.upper_margins)[i]};
}

std::string scatter(const Series& series, const auto& x, const auto& y, std::string_view colour) {
  std::string out;
  for (size_t i = 0; const auto& [at, value] : series.points) {
    const auto [low, high] = band_at(series, i++);
    out += fmt::format("<path stroke=\"{}\" d=\"M{:.1f} {:.1f}V{:.1f}\"/>\n", colour, x(at), y(low),
                       y(high));
    out += dot_at(x(at), y(value), colour, fmt::format("{:.5g} at {:.5g}", value, at));
  }
  return out;
}

// `x` and `y` give the place of a point.
std::string curve(const Series& series, const auto& x, const auto& y, std::string_view colour,
                  const CurvePlot& plot) {
  const auto corner = [&](double at, double value) {
    return fmt::format("{:.1f},{:.1f} ", x(at), y(value));
  };
  const bool is_crowded = plot.has_lines && series.points.size() > 60;
  const bool has_dots = (plot.has_dots || plot.counts_x) && !is_crowded;
  std::string band;
  std::string line;
  std::string dots;
  for (size_t i = 0; const auto& [at, value] : series.points) {
    if (plot.has_lines) line += corner(at, value);
    if (!series.margins.empty()) {
      const auto [low, high] = band_at(series, i++);
      band.insert(0, corner(at, low));
      band += corner(at, high);
    }
    if (has_dots) dots += dot_at(x(at), y(value), colour, fmt::format("{:.5g}", value));
  }
  if (!band.empty())
    band = fmt::format("<polygon points=\"{}\" fill=\"{}\" opacity=\"0.15\"/>\n", band, colour);
  return fmt::format(
      "{}{}<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"2\"/>\n", band, dots,
      line, colour);
}

// The labels are at round values, or with `x_text` at the points, where they do not overlap.
std::string x_labels(const CurvePlot& plot, Scale& x, double y) {
  std::string out;
  if (plot.x_text == nullptr) {
    for (const double tick : x.ticks(plot.counts_x || plot.has_logarithmic_x ? 1 : 0)) {
      out += text_at(x(tick), y, "middle",
                     fmt::format("{:g}", plot.has_logarithmic_x ? std::pow(10, tick) : tick));
    }
    return out;
  }
  std::set<double> ticks;
  for (const Series& series : plot.series) {
    for (const auto& [at, value] : series.points) ticks.insert(at);
  }
  x.include(std::log10(*ticks.begin()) - 0.05);  // A margin, which also centres a single x.
  x.include(std::log10(*ticks.rbegin()) + 0.05);
  AxisLabels labels(y);
  for (const double tick : ticks) out += labels.at(x(std::log10(tick)), plot.x_text(tick));
  return out;
}

}  // namespace

void Page::add(const BarPlot& plot) {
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
  html_ += captioned(plot, y, out);
}

void Page::add(const CurvePlot& plot) {
  constexpr double height = 260;
  constexpr double left = 62;
  constexpr double top = 30;
  constexpr double bottom = height - 42;
  const bool has_legend = !plot.series.empty() && !plot.series[0].name.empty();
  const size_t longest_name = legend_length(plot);
  const double right = plot_width - (has_legend ? 36 + 7 * static_cast<double>(longest_name) : 24);
  const auto level = [&](double value) { return plot.is_logarithmic ? std::log10(value) : value; };
  const auto place = [&](double at) { return plot.has_logarithmic_x ? std::log10(at) : at; };
  Scale x(left, right);
  Scale y(bottom, top);
  if (!plot.is_logarithmic && plot.shows_zero) y.include(0);
  for (const Series& series : plot.series) {
    for (size_t i = 0; const auto& [at, value] : series.points) {
      const auto [low, high] = band_at(series, i++);
      x.include(place(at));
      y.include(level(low));
      y.include(level(high));
    }
  }
  std::string out = text_at(0, 14, "start", plot.y_label) +
                    text_at((left + right) / 2, height - 6, "middle", plot.x_label);
  for (const auto& [tick, label] :
       labelled(y.ticks(plot.is_logarithmic ? 1 : 0), plot.shows_ratios)) {
    out += rule(left, y(tick), right, y(tick), tick == 0 && !plot.is_logarithmic);
    out += text_at(left - 8, y(tick) + 4, "end",
                   plot.is_logarithmic ? fmt::format("{:g}", std::pow(10, tick)) : label);
  }
  out += x_labels(plot, x, bottom + 18);
  if (plot.marked_x) {
    out += fmt::format("<path stroke=\"#888\" stroke-dasharray=\"4 3\" d=\"M{:.1f} {}V{}\"/>\n",
                       x(place(*plot.marked_x)), top, bottom);
  }
  const auto x_of = [&](double at) { return x(place(at)); };
  const auto y_of = [&](double value) { return y(level(value)); };
  for (size_t i = 0; i < plot.series.size(); ++i) {
    const Series& series = plot.series[i];
    const char* colour = colours.at(i % colours.size());
    out += series.is_scatter ? scatter(series, x_of, y_of, colour)
                             : curve(series, x_of, y_of, colour, plot);
    if (!has_legend) continue;
    const double legend = top + 18 * static_cast<double>(i);
    out += dot_at(right + 14, legend, colour, series.name);
    out += text_at(right + 24, legend + 4, "start", printable(series.name, longest_name));
  }
  if (plot.ringed) {
    out += fmt::format(
        "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"9\" fill=\"none\" stroke=\"currentColor\" "
        "stroke-width=\"1.5\"/>\n",
        x_of(plot.ringed->first), y_of(plot.ringed->second));
  }
  html_ += captioned(plot, height, out);
}

void Page::add(const IntervalPlot& plot) {
  constexpr double row_height = 16;
  constexpr size_t longest_label = 26;
  double left = 20;
  for (const auto& row : plot.rows) {
    left = std::max(left, 7 * static_cast<double>(printable(row.label, longest_label).size()) + 26);
  }
  double most_exposure = 0;
  for (const auto& row : plot.rows) most_exposure = std::fmax(most_exposure, row.exposure);
  const double right = plot_width - (most_exposure > 0 ? 140 : 24);
  Scale x(left, right);
  for (const auto& row : plot.rows) {
    for (const double value : {row.value, row.lower, row.upper, row.expected.value_or(0)})
      x.include(value);
  }
  const double bottom = 8 + row_height * static_cast<double>(plot.rows.size());
  std::string out =
      most_exposure > 0 ? text_at(right + 36, bottom + 16, "start", plot.exposure_name) : "";
  AxisLabels labels(bottom + 16);
  for (const auto& [tick, label] : labelled(x.ticks(0), plot.shows_ratios)) {
    out += rule(x(tick), 4, x(tick), bottom, tick == 0);
    out += labels.at(x(tick), label);
  }
  double y = 8 + row_height / 2;
  for (const auto& [label, value, lower, upper, exposure, expected] : plot.rows) {
    const char* colour = lower <= expected.value_or(0) && upper >= expected.value_or(0)
                             ? colours.back()
                             : colours[0];
    out += text_at(left - 10, y + 4, "end", printable(label, longest_label));
    if (lower <= upper)
      out += fmt::format("<path stroke=\"{}\" stroke-width=\"2\" d=\"M{:.1f} {}H{:.1f}\"/>\n",
                         colour, x(lower), y, x(upper));
    out += dot_at(x(value), y, colour,
                  fmt::format("{}: {:.4g}", label, plot.shows_ratios ? std::exp(value) : value));
    if (expected)
      out += fmt::format("<path stroke=\"{}\" stroke-width=\"2\" d=\"M{:.1f} {}v12\"/>\n",
                         colours[1], x(*expected), y - 6);
    if (exposure > 0) {
      const double length = 55 * exposure / most_exposure;
      out +=
          fmt::format("<rect x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"10\" fill=\"#8886\"/>\n",
                      right + 30, y - 5, length);
      out += text_at(right + 34 + length, y + 4, "start",
                     exposure < 100   ? fmt::format("{:.3g}", exposure)
                     : exposure < 1e6 ? format_count(std::llround(exposure))
                                      : fmt::format("{:.3g}M", exposure / 1e6));
    }
    y += row_height;
  }
  html_ += captioned(plot, bottom + 24, out);
}

void Page::add(const HeatMap& plot) {
  constexpr double left = 60;
  constexpr double top = 24;
  const size_t columns = plot.columns.size();
  const double width = std::min(40.0, (plot_width - left - 10) / static_cast<double>(columns));
  const double height = std::min(width, 330 / static_cast<double>(plot.rows.size()));
  const double bottom = top + height * static_cast<double>(plot.rows.size());
  double most = 1e-300;
  std::vector<double> sizes;
  for (const double value : plot.values) sizes.push_back(std::fmax(0, std::abs(value)));
  std::ranges::sort(sizes);
  if (!sizes.empty())
    most = std::max(
        most,
        sizes[static_cast<size_t>(plot.full_colour_at * static_cast<double>(sizes.size() - 1))]);
  std::string out = text_at(0, 14, "start", plot.y_label) +
                    text_at(plot_width - 10, 14, "end",
                            plot.shows_ratios ? fmt::format("full colour: {:.3g} or {:.3g} times",
                                                            std::exp(-most), std::exp(most))
                                              : fmt::format("full colour: {:.3g}", most));
  for (size_t i = 0; i < plot.values.size(); ++i) {
    const double share = std::min(std::abs(plot.values[i]) / most, 1.0);
    if (!(share > 0.02)) continue;
    const size_t row = i / columns;
    out += fmt::format(
        "<rect x=\"{:.1f}\" y=\"{:.1f}\" width=\"{:.1f}\" height=\"{:.1f}\" fill=\"{}\" "
        "opacity=\"{:.2f}\"/>\n",
        left + width * static_cast<double>(i % columns), top + height * static_cast<double>(row),
        width, height, plot.values[i] > 0 ? colours[5] : colours[0], share);
  }
  for (size_t i = 0; i < plot.rows.size(); i += static_cast<size_t>(std::ceil(13 / height))) {
    out += text_at(left - 6, top + height * (static_cast<double>(i) + 0.5) + 4, "end",
                   printable(plot.rows[i], 6));
  }
  const size_t letters = width < 20 ? 7 : 4;  // Narrow columns skip labels anyway.
  const auto stride = static_cast<size_t>(std::ceil(9 * static_cast<double>(letters) / width));
  for (size_t i = 0; i < columns; i += stride) {
    out += text_at(left + width * (static_cast<double>(i) + 0.5), bottom + 16, "middle",
                   printable(plot.columns[i], letters));
  }
  const double across = width * static_cast<double>(columns);
  out += fmt::format(
      "<rect class=\"grid\" fill=\"none\" x=\"{}\" y=\"{}\" width=\"{:.1f}\" height=\"{:.1f}\"/>\n",
      left, top, across, bottom - top);
  html_ += captioned(plot, bottom + 42,
                     out + text_at(left + across / 2, bottom + 36, "middle", plot.x_label));
}

}  // namespace glmfeed::report
