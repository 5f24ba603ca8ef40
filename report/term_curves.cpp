#include "report/term_curves.hpp"

#include <algorithm>
#include <numeric>

namespace glmfeed::report {
namespace {

// A spline spans its knots, and a polynomial two deviations around the mean, or the bins of its
// number if the model has those.
std::vector<double> places_along(const trainer::Model& model, const design::Term& term, size_t i,
                                 int64_t count) {
  const data::CurveSpec& spec = term.curves[i].spec();
  double low = spec.knots.empty() ? spec.recurrence[1] - 2 * spec.recurrence[2] : spec.knots[0];
  double high = spec.knots.empty() ? 2 * spec.recurrence[1] - low : spec.knots.back();
  if (spec.knots.empty() && !model.diagnostics.empty()) {
    for (const trainer::Breakdown& input : model.diagnostics[0].inputs) {
      if (input.name != term.curve_names[i] || input.bins.size() < 2) continue;
      low = input.bins[0].value;
      high = input.bins.back().value;
    }
  }
  std::vector<double> places(count);
  for (int64_t j = 0; j < count; ++j)
    places[j] = std::lerp(low, high, static_cast<double>(j) / static_cast<double>(count - 1));
  return places;
}

}  // namespace

std::vector<CurvePoint> curve_points(const trainer::Model& model, const design::Term& term,
                                     size_t output, int64_t cell) {
  const bool is_surface = term.curves.size() > 1;
  const trainer::Estimates estimates(model, output);
  const int64_t first = term.first + cell * term.width;
  design::TermValues values;
  std::vector<CurvePoint> points;
  for (const double y :
       is_surface ? places_along(model, term, 1, surface_points) : std::vector<double>{NAN}) {
    for (const double x : places_along(model, term, 0, is_surface ? surface_points : 200)) {
      const std::array inputs{1.0, x, y};
      const double* numbers = &inputs[term.has_multiplier ? 0 : 1];
      const std::span<const double> own = values.of(term, numbers);
      points.push_back({x, y,
                        std::inner_product(own.begin(), own.end(), &model.coef[output][first], 0.0),
                        estimates.margin_of(first, own)});
    }
  }
  return points;
}

std::vector<std::string> cell_labels(const trainer::Model& model, const design::Design& design,
                                     size_t t) {
  const design::Term& term = design.row_terms()[t];
  if (term.levels == 0) return {""};
  std::vector<std::string> labels = model.level_labels(t);
  labels.erase(labels.begin(), labels.begin() + term.baseline());
  return labels;
}

}  // namespace glmfeed::report
