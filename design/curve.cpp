#include "design/curve.hpp"

#include <algorithm>
#include <array>

namespace glmfeed::design {
namespace {

void evaluate_polynomial(std::span<const double> recurrence, double x, std::span<double> out) {
  double before = 0;
  double last = 1 / recurrence[0];
  for (size_t k = 0; k < out.size(); ++k) {
    out[k] =
        ((x - recurrence[2 * k + 1]) * last - recurrence[2 * k] * before) / recurrence[2 * k + 2];
    before = last;
    last = out[k];
  }
}

// By the recurrence of Cox and de Boor, on the four functions that are not 0 between two knots.
void evaluate_spline(std::span<const double> knots, double x, std::span<double> out) {
  const double within = std::clamp(x, knots.front(), knots.back());
  const int64_t span = (within < knots.back() ? std::ranges::upper_bound(knots, within)
                                              : std::ranges::lower_bound(knots, within)) -
                       knots.begin() - 1;
  const auto knot = [&](int64_t i) {
    return knots[std::clamp<int64_t>(span + i, 0, std::ssize(knots) - 1)];
  };
  std::array<double, 4> values{1};
  for (int64_t degree = 1; degree <= 3; ++degree) {
    // In the last step, this adds each function's slope times the distance beyond the knots.
    const double at = degree == 3 ? within + 3 * (x - within) : within;
    double carried = 0;
    for (int64_t i = 0; i < degree; ++i) {
      const double low = knot(i + 1 - degree);
      const double high = knot(i + 1);
      const double share = values.at(i) / (high - low);
      values.at(i) = carried + (high - at) * share;
      carried = (at - low) * share;
    }
    values.at(degree) = carried;
  }
  std::ranges::fill(out, 0.0);
  for (int64_t i = span == 0 ? 1 : 0; i < 4; ++i) out[span + i - 1] = values.at(i);
}

}  // namespace

// Stieltjes's procedure, on values less their median so that a timestamp keeps its digits.
Curve Curve::polynomial(const std::vector<ValueTally::Bin>& values, int64_t degree) {
  const double origin = quantile(values, 0.5);
  Curve curve;
  std::vector<double> before(values.size());
  std::vector<double> last(values.size(), 1.0);
  for (int64_t k = 0;; ++k) {
    double squares = 0;
    double moment = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      const double square = static_cast<double>(values[i].count) * last[i] * last[i];
      squares += square;
      moment += square * (values[i].value - origin);
    }
    const double norm = curve.parameters.emplace_back(std::sqrt(squares));
    if (k == degree) return curve;
    const double mean = curve.parameters.emplace_back(origin + moment / squares);
    for (size_t i = 0; i < values.size(); ++i) {
      const double own = last[i] / norm;
      last[i] = (values[i].value - mean) * own - norm * before[i];
      before[i] = own;
    }
  }
}

Curve Curve::spline(const std::vector<ValueTally::Bin>& values, int64_t features) {
  Curve curve{.is_spline = true};
  for (int64_t i = 0; i <= features - 2; ++i) {
    curve.parameters.push_back(
        quantile(values, static_cast<double>(i) / static_cast<double>(features - 2)));
  }
  return curve;
}

bool Curve::is_valid() const {
  if (parameters.size() < 2 ||
      !std::ranges::all_of(parameters, [](double value) { return std::isfinite(value); })) {
    return false;
  }
  if (is_spline) return std::ranges::is_sorted(parameters) && parameters[0] < parameters.back();
  for (size_t k = 0; k < parameters.size(); k += 2) {
    if (parameters[k] <= 0) return false;
  }
  return parameters.size() % 2 == 1;
}

void Curve::evaluate(double x, std::span<double> out) const {
  if (std::isnan(x)) {
    std::ranges::fill(out, x);
  } else {
    is_spline ? evaluate_spline(parameters, x, out) : evaluate_polynomial(parameters, x, out);
  }
}

}  // namespace glmfeed::design
