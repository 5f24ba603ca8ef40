// What all plots are drawn with.
#pragma once

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "report/html/html.hpp"

namespace glmfeed::report {

constexpr double plot_width = 520;
// Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
inline constexpr std::array colours{"#0072b2", "#e69f00", "#009e73", "#cc79a7",
                                    "#56b4e9", "#d55e00", "#999"};

inline std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" text-anchor=\"{}\">{}</text>\n", x, y, anchor,
                     escaped(text));
}

inline std::string svg(double height, std::string_view title, const std::string& content) {
  return fmt::format("<svg viewBox=\"0 0 {} {}\" role=\"img\" aria-label=\"{}\">\n{}</svg>\n",
                     plot_width, height, escaped(title), content);
}

// A tick spacing of 1, 2 or 5 times a power of ten, so that at most six ticks cover `most`.
inline double tick_step(double most) {
  const double power = std::pow(10, std::floor(std::log10(most / 6)));
  for (const double factor : {1, 2, 5}) {
    if (6 * factor * power >= most) return factor * power;
  }
  return 10 * power;
}

}  // namespace glmfeed::report
