#include "design/basis.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>
#include <span>

#include "base/error.hpp"
#include "base/field_mentions.hpp"
#include "base/names.hpp"

namespace glmfeed::design {
namespace {

enum class BasisKind { raised_cosine_log, raised_cosine_linear, bspline };

constexpr std::array<std::string_view, 3> names_of(BasisKind /*tag*/) {
  return {"raised-cosine-log", "raised-cosine-linear", "bspline"};
}

constexpr int spline_order = 4;
constexpr double cosine_width = 2;
constexpr double log_stretch = 50;

// `position` is in steps between the peaks.
void raised_cosines(double position, std::span<double> values) {
  for (size_t k = 0; k < values.size(); ++k) {
    const double z = (position - static_cast<double>(k)) / cosine_width;
    values[k] = std::abs(z) < 1 ? std::pow(std::cos(std::numbers::pi * z / 2), 2) : 0;
  }
}

// By the recursion of Cox and de Boor, on knots that are clamped at 0 and 1.
void splines(double x, std::span<double> values) {
  const auto pieces = static_cast<double>(values.size() - spline_order + 1);
  const auto knot = [&](size_t i) {
    return std::clamp((static_cast<double>(i) - (spline_order - 1)) / pieces, 0.0, 1.0);
  };
  const auto ramp = [&](size_t i, size_t degree) {
    const double width = knot(i + degree) - knot(i);
    return width > 0 ? (x - knot(i)) / width : 0;
  };
  std::vector<double> level(values.size() + 1);
  level[static_cast<size_t>(std::min(x * pieces, pieces - 1)) + spline_order - 1] = 1;
  for (size_t degree = 1; degree < spline_order; ++degree) {
    for (size_t i = 0; i < values.size(); ++i) {
      level[i] = ramp(i, degree) * level[i] + (1 - ramp(i + 1, degree)) * level[i + 1];
    }
  }
  std::copy_n(level.begin(), values.size(), values.begin());
}

}  // namespace

data::Basis make_basis(std::string_view text, int64_t lags, std::string_view field) {
  const size_t colon = std::min(text.find(':'), text.size());
  const auto kind = from_name<BasisKind>(text.substr(0, colon));
  const std::string_view digits = text.substr(std::min(colon + 1, text.size()));
  int64_t functions = 0;
  const char* end = digits.data() + digits.size();
  if (!kind || digits.empty() || std::from_chars(digits.data(), end, functions).ptr != end) {
    throw input_error("{}: the value must be {}:K, for K functions", with_value(field, text),
                      fmt::join(all_names<BasisKind>(), ":K or "));
  }
  const int64_t least = kind == BasisKind::bspline ? spline_order : 2;
  const int64_t most = std::min(data::max_basis_functions, data::max_basis_values / lags);
  if (functions < least || functions > most) {
    throw input_error("{}: there must be {} to {} functions", with_value(field, text), least, most);
  }

  data::Basis basis{std::string(text), lags, functions, std::vector<double>(lags * functions)};
  const auto last = static_cast<double>(functions - 1);
  for (int64_t i = 0; i < lags; ++i) {
    const double x = static_cast<double>(i) / static_cast<double>(std::max<int64_t>(1, lags - 1));
    const std::span values = std::span(basis.values).subspan(i * functions, functions);
    if (kind == BasisKind::bspline) {
      splines(x, values);
    } else if (kind == BasisKind::raised_cosine_linear) {
      raised_cosines(x * last, values);
    } else {
      raised_cosines(std::log1p(log_stretch * x) / std::log1p(log_stretch) * (last + cosine_width),
                     values);
    }
  }
  return basis;
}

}  // namespace glmfeed::design
