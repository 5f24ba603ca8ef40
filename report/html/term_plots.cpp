#include "report/html/term_plots.hpp"

#include <numeric>
#include <utility>

#include "base/text.hpp"
#include "design/formula.hpp"
#include "design/row_expansion.hpp"

namespace glmfeed::report {
namespace {

constexpr int64_t most_drawn_levels = 6;
constexpr int64_t curve_points = 200;
constexpr int64_t surface_points = 32;

// One level's part of a term, for one output.
struct TermEffect {
  // Any multiplier is 1.
  double at(std::vector<double> inputs) {
    if (term.has_multiplier) inputs.insert(inputs.begin(), 1);
    const double* numbers = inputs.data();
    const std::span<const double> own = values.of(term, numbers);
    const double effect = std::inner_product(
        own.begin(), own.end(), &model.coef[output][term.first + cell * term.width], 0.0);
    if (!is_rate()) return effect;
    return trainer::mean_at(model.spec.likelihood.link, model.intercept[output] + effect) /
           data::seconds_of(model.spikes.value().bin_ns);
  }
  // A unit's curve is drawn in hertz.
  [[nodiscard]] bool is_rate() const { return model.spikes && !term.has_multiplier; }
  // What its features' names have after the term's, such as "sex=male".
  [[nodiscard]] std::string level() const {
    const std::string& name = term.feature_names[cell * term.width];
    return term.levels == 0 ? "" : name.substr(term.is_smooth() ? term.name.size() + 4 : 0);
  }

  const design::Term& term;
  const trainer::Model& model;
  int64_t output = 0;
  int64_t cell = 0;
  design::TermValues values;
};

double place_on(const design::Curve& curve, int64_t point, int64_t points) {
  const std::vector<double>& knots = curve.spec().knots;
  return std::lerp(knots[0], knots.back(),
                   static_cast<double>(point) / static_cast<double>(points - 1));
}

Series curve_of(TermEffect effect) {
  Series series{effect.level()};
  for (int64_t i = 0; i < curve_points; ++i) {
    const double x = place_on(effect.term.curves[0], i, curve_points);
    series.points.emplace_back(x, effect.at({x}));
  }
  return series;
}

// Its second number rises toward the top.
void fill_surface(TermEffect effect, HeatMap& map) {
  const std::vector<design::Curve>& curves = effect.term.curves;
  for (int64_t i = 0; i < surface_points; ++i) {
    const double y = place_on(curves[1], surface_points - 1 - i, surface_points);
    map.columns.push_back(fmt::format("{:.3g}", place_on(curves[0], i, surface_points)));
    map.rows.push_back(fmt::format("{:.3g}", y));
    for (int64_t j = 0; j < surface_points; ++j)
      map.values.push_back(effect.at({place_on(curves[0], j, surface_points), y}));
  }
}

// The numbers that each term's curves are of, as they were written.
std::vector<std::vector<std::string>> axis_names(const data::FormulaSpec& spec) {
  const design::Formula formula = design::Formula::parse(spec.text, spec.dot);
  std::vector<std::vector<std::string>> all;
  for (const std::vector<size_t>& term : formula.terms) {
    std::vector<std::string>& names = all.emplace_back();
    for (const size_t v : term) {
      const design::Node& node = formula.variables[v].expression;
      if (formula.variables[v].is_curve())
        names.push_back(as_utf8(spec.text.substr(node.begin, node.end - node.begin)));
    }
  }
  return all;
}

void add_term(Page& page, TermEffect effect, const std::vector<std::string>& axes,
              const std::string& title) {
  const design::Term& term = effect.term;
  const int64_t cells = std::min(term.size / term.width, most_drawn_levels);
  const std::string note = effect.is_rate() ? "The rate in Hz, with all other terms at 0"
                           : term.has_multiplier
                               ? "Added to the linear predictor, for each unit of its multiplier"
                               : "Added to the linear predictor";
  CurvePlot plot{title, note, axes[0], effect.is_rate() ? "Hz" : "effect"};
  for (; effect.cell < cells; ++effect.cell) {
    if (term.curves.size() == 1) {
      plot.series.push_back(curve_of(effect));
      continue;
    }
    HeatMap map{title + " " + effect.level(),
                note + (effect.is_rate() ? "" : ": orange raises it, blue lowers it") +
                    ". Where there is no data, it is extrapolated.",
                axes[0], axes[1]};
    fill_surface(effect, map);
    page.add(map);
  }
  if (!plot.series.empty()) page.add(plot);
}

}  // namespace

void add_term_plots(Page& page, const trainer::Model& model, std::span<const int64_t> outputs) {
  if (!model.formula || model.formula->text.empty()) return;
  const design::Design design = model.term_design();
  const std::vector<std::vector<std::string>> axes = axis_names(*model.formula);
  bool has_heading = false;
  for (const int64_t k : outputs) {
    for (size_t t = 0; t < axes.size(); ++t) {
      const design::Term& term = design.row_terms()[t];
      if (term.curves.empty() || term.curves.size() > 2 ||
          !std::ranges::all_of(term.curves, &design::Curve::is_spline))
        continue;
      if (!std::exchange(has_heading, true))
        page.add_heading(model.spikes ? "Tuning curves" : "Curves");
      const std::string owner = model.spikes            ? "Unit " + model.outputs[k] + ": "
                                : model.coef.size() > 1 ? model.output_label(k) + ": "
                                                        : "";
      add_term(page, {term, model, k}, axes[t], owner + term.name);
    }
  }
}

}  // namespace glmfeed::report
