#include "report/html/term_plots.hpp"

#include <algorithm>
#include <numeric>

#include "base/units.hpp"
#include "report/html/diagnostic_plots.hpp"
#include "report/tables.hpp"
#include "report/term_curves.hpp"

namespace glmfeed::report {
namespace {

// These limits keep a page small enough to open and to read.
constexpr size_t most_drawn_terms = 40;
constexpr int64_t most_drawn_curves = 6;  // Of one term.
constexpr int64_t most_drawn_lines = 12;  // More plain numbers are only listed.
constexpr size_t most_listed_levels = 40;
constexpr size_t levels_beside_histogram = 14;

// One term, for one output.
class TermPanel {
 public:
  TermPanel(const trainer::Model& model, const design::Design& design, size_t t, size_t output)
      : model_(model), design_(design), t_(t), output_(output) {}

  [[nodiscard]] const trainer::Breakdown* breakdown() const {
    if (model_.diagnostics.empty()) return nullptr;
    const std::vector<trainer::Breakdown>& inputs = model_.diagnostics[output_].inputs;
    const auto found = std::ranges::find(inputs, term_.name, &trainer::Breakdown::name);
    return found == inputs.end() || found->bins.empty() ? nullptr : &*found;
  }

  void add_curves(Page& page) const {
    const std::vector<std::string> labels = cell_labels(model_, design_, t_);
    CurvePlot plot = curve_plot(term_.curve_names[0]);
    for (int64_t cell = 0; cell < std::min(std::ssize(labels), most_drawn_curves); ++cell) {
      const std::vector<CurvePoint> points = curve_points(model_, term_, output_, cell);
      term_.curves.size() == 1 ? plot.series.push_back(series_of(labels[cell], points))
                               : page.add(surface_of(labels[cell], points));
    }
    if (!plot.series.empty()) page.add(plot);
  }

  // A linear term's effect relative to its variable's mean, over the range of its bins.
  void add_line(Page& page, const std::vector<trainer::Bin>& bins) const {
    trainer::Bin all;
    for (const trainer::Bin& bin : bins) all.add(bin);
    const trainer::Estimate slope = trainer::Estimates(model_, output_).feature(term_.first);
    std::vector<CurvePoint> points;
    for (const double x : {bins[0].value, all.value, bins.back().value})
      points.push_back({x, NAN, slope.value * (x - all.value),
                        (slope.upper - slope.lower) / 2 * std::abs(x - all.value)});
    CurvePlot plot = curve_plot(term_.name);
    plot.note = fmt::format("{}. The slope is {:.4g}", plot.note, slope.value);
    plot.series.push_back(series_of("", points));
    page.add(plot);
  }

  void add_levels(Page& page) const {
    const std::vector<double> exposures = level_exposures();
    std::vector<int32_t> codes;
    for (int32_t code = term_.is_random ? 1 : 0; code < term_.levels; ++code) {
      if (!std::isnan(effect_of(code)) &&
          (exposures.empty() || term_.is_absorbed || exposures[code] != 0))
        codes.push_back(code);
    }
    const size_t count = codes.size();
    if (count > most_listed_levels) page.add(histogram_of(codes));
    if (count > most_listed_levels && exposures.empty()) return;
    if (!exposures.empty())
      std::ranges::stable_sort(codes, std::greater(),
                               [&](int32_t code) { return std::fmax(exposures[code], 0); });
    if (count > most_listed_levels) codes.resize(levels_beside_histogram);
    if (count <= most_listed_levels) std::ranges::sort(codes);
    IntervalPlot plot{
        title_,
        (codes.size() < count ? fmt::format("The {} levels with the most exposure. ", codes.size())
                              : "") +
            (term_.has_multiplier ? "The slope in each level. " : "") + findings(),
        {},
        shows_ratios_};
    plot.exposure_name = exposure_name(model_);
    const std::vector<std::string> labels = model_.level_labels(t_);
    const trainer::Estimates estimates(model_, output_);
    for (const int32_t code : codes) {
      const bool has_feature = !term_.is_absorbed && code >= term_.baseline();
      const trainer::Estimate own = has_feature
                                        ? estimates.feature(term_.first + code - term_.baseline())
                                        : trainer::Estimate{effect_of(code)};
      plot.rows.push_back({labels[code], own.value, own.lower, own.upper,
                           exposures.empty() ? NAN : exposures[code]});
    }
    page.add(plot);
  }

 private:
  // A unit's curve is drawn in hertz.
  [[nodiscard]] bool is_rate() const {
    return model_.spikes && !term_.has_multiplier && !term_.curves.empty();
  }
  [[nodiscard]] double shown(double effect) const {
    if (!is_rate()) return effect;
    return trainer::mean_at(model_.spec.likelihood.link, model_.intercept[output_] + effect) /
           data::seconds_of(model_.spikes.value().bin_ns);
  }

  // What the panel's values are, and what the fit has found of the term.
  [[nodiscard]] std::string findings() const {
    const bool is_odds =
        model_.spec.likelihood.has_classes() && model_.spec.likelihood.link == trainer::Link::logit;
    std::string text = is_rate()                            ? "The rate with all other terms at 0"
                       : !shows_ratios_                     ? "Added to the predictor"
                       : is_odds || model_.is_multinomial() ? "Multiplies the odds"
                                                            : "Multiplies the mean";
    if (term_.has_multiplier)
      text +=
          term_.kind == design::TermKind::numbers ? ", against an average row" : ", for each unit";
    if (term_.is_absorbed) return text + "; absorbed";
    if (model_.terms.empty()) return text;
    const auto fit = std::ranges::find(model_.terms[output_], term_.name, &trainer::TermFit::name);
    if (fit == model_.terms[output_].end()) return text;
    if (!fit->penalties.empty()) text += fmt::format("; {:.1f} degrees of freedom", fit->edf);
    if (fit->p_value >= 0)
      text += fit->p_value < 1e-4 ? "; P < 0.0001" : fmt::format("; P = {:.2g}", fit->p_value);
    return text;
  }

  [[nodiscard]] CurvePlot curve_plot(const std::string& x_label) const {
    CurvePlot plot{title_, findings(), x_label,
                   is_rate()       ? "Hz"
                   : shows_ratios_ ? "ratio"
                                   : "effect"};
    plot.shows_ratios = shows_ratios_;
    return plot;
  }

  [[nodiscard]] Series series_of(const std::string& name,
                                 const std::vector<CurvePoint>& points) const {
    Series series{name};
    for (const CurvePoint& point : points) {
      const double value = series.points.emplace_back(point.x, shown(point.effect)).second;
      if (model_.std_errors.empty()) continue;
      series.margins.push_back(value - shown(point.effect - point.margin));
      // A band in hertz can soar where there is little data.
      series.upper_margins.push_back(
          std::min(shown(point.effect + point.margin) - value, is_rate() ? 4 * value : HUGE_VAL));
    }
    return series;
  }

  // The term's second variable rises toward the top.
  [[nodiscard]] HeatMap surface_of(const std::string& level,
                                   const std::vector<CurvePoint>& points) const {
    HeatMap map{title_ + " " + level,
                findings() + (is_rate() ? ", in Hz" : ". Orange raises it, blue lowers it") +
                    ". Where there is no data, it is extrapolated.",
                term_.curve_names[0], term_.curve_names[1]};
    map.shows_ratios = shows_ratios_;
    if (!is_rate()) map.full_colour_at = 0.9;  // A corner without data must not bleach the rest.
    for (int64_t i = 0; i < surface_points; ++i) {
      const auto row =
          std::span(points).subspan((surface_points - 1 - i) * surface_points, surface_points);
      map.columns.push_back(fmt::format("{:.3g}", points[i].x));
      map.rows.push_back(fmt::format("{:.3g}", row[0].y));
      for (const CurvePoint& point : row) map.values.push_back(shown(point.effect));
    }
    return map;
  }

  [[nodiscard]] double effect_of(int32_t code) const {
    if (term_.is_absorbed)
      return model_.effects[output_][term_.first - design_.reported_features + code];
    return code < term_.baseline() ? 0
                                   : model_.coef[output_][term_.first + code - term_.baseline()];
  }

  // By code, with NaN where it is not known. Empty if none is.
  [[nodiscard]] std::vector<double> level_exposures() const {
    const trainer::Breakdown* known = breakdown();
    if (known == nullptr || known->levels == 0)
      return t_ < model_.level_weights.size() ? model_.level_weights[t_] : std::vector<double>();
    std::vector<double> exposures(term_.levels, std::ssize(known->bins) < known->levels ? NAN : 0);
    for (const trainer::Bin& bin : known->bins) {
      if (bin.value >= 0 && bin.value < term_.levels)
        exposures[static_cast<size_t>(bin.value)] = bin.exposure;
    }
    return exposures;
  }

  [[nodiscard]] CurvePlot histogram_of(const std::vector<int32_t>& codes) const {
    constexpr int bars = 40;
    std::vector<double> effects(codes.size());
    std::ranges::transform(codes, effects.begin(), [&](int32_t code) { return effect_of(code); });
    if (term_.is_hashed) std::erase(effects, 0.0);
    CurvePlot plot{
        title_,
        fmt::format("The spread of its {}. {}", counted(std::ssize(effects), "level"), findings()),
        shows_ratios_ ? "logarithm of the ratio" : "effect",
        "levels",
        {{}}};
    if (effects.empty()) return plot;
    const auto [least, most] = std::ranges::minmax(effects);
    std::array<double, bars> counts{};
    for (const double effect : effects) {
      const double share = (effect - least) / (most - least);
      ++counts.at(share > 0 ? static_cast<size_t>(std::min(bars - 1.0, bars * share)) : 0);
    }
    for (int i = 0; i < 2 * bars; ++i)
      plot.series[0].points.emplace_back(std::lerp(least, most, std::ceil(i / 2.0) / bars),
                                         counts.at(i / 2));
    return plot;
  }

  const trainer::Model& model_;
  const design::Design& design_;
  size_t t_;
  size_t output_;
  const design::Term& term_ = design_.row_terms()[t_];
  bool shows_ratios_ = has_ratios(model_) && !is_rate();
  std::string title_ =
      (model_.spikes            ? "Unit " + model_.outputs[output_] + ": "
       : model_.coef.size() > 1 ? model_.output_label(static_cast<int64_t>(output_)) + ": "
                                : "") +
      term_.name;
};

}  // namespace

std::vector<int64_t> add_term_plots(Page& page, const trainer::Model& model,
                                    std::span<const int64_t> outputs) {
  const design::Design design = model.has_terms() ? model.term_design() : design::Design();
  const std::span<const design::Term> terms = design.row_terms();
  const bool draws_lines =
      std::ranges::count(terms, design::TermKind::numbers, &design::Term::kind) <= most_drawn_lines;
  std::vector<size_t> drawn;
  std::vector<int64_t> left = model.plain_features();
  for (size_t t = 0; t < terms.size() && drawn.size() < most_drawn_terms; ++t) {
    const design::Term& term = terms[t];
    const bool is_line = term.kind == design::TermKind::numbers && draws_lines &&
                         TermPanel(model, design, t, 0).breakdown() != nullptr;
    if (!is_line && !is_drawn_as_curve(term) && !(term.levels > 0 && term.curves.empty())) continue;
    drawn.push_back(t);
    std::erase_if(left, [&](int64_t j) { return j >= term.first && j < term.first + term.size; });
  }
  if (!drawn.empty()) page.add_heading(model.spikes ? "Tuning curves" : "Terms");
  for (const int64_t k : outputs) {
    for (const size_t t : drawn) {
      const TermPanel panel(model, design, t, k);
      if (!terms[t].curves.empty()) {
        panel.add_curves(page);
      } else if (terms[t].levels > 0) {
        panel.add_levels(page);
      } else if (const trainer::Breakdown* breakdown = panel.breakdown()) {
        panel.add_line(page, breakdown->bins);
      }
    }
  }
  return left;
}

}  // namespace glmfeed::report
