// The page of a fitted model.
#include <algorithm>
#include <numeric>

#include "base/units.hpp"
#include "report/html/pages.hpp"
#include "report/html/term_plots.hpp"
#include "report/model_summary.hpp"

namespace glmfeed::report {
namespace {

// These limits keep a page small enough to open and to read.
constexpr int64_t most_plotted_features = 60;
constexpr int64_t most_listed_features = 500;
constexpr int64_t most_drawn_outputs = 12;
constexpr int64_t most_filters = 6;  // In one plot.
constexpr int64_t most_mapped_units = 256;

// The positions of the largest values, in their own order.
std::vector<int64_t> largest(const std::vector<double>& values, int64_t count) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int64_t i) {
    return std::isnan(values[i]) ? 0 : std::abs(values[i]);
  });
  order.resize(std::min(count, std::ssize(order)));
  std::ranges::sort(order);
  return order;
}

// The same among the features that belong to no smooth or random effect.
std::vector<int64_t> largest_plain(const trainer::Model& model, int64_t output, int64_t count) {
  const std::vector<int64_t> plain = model.plain_features();
  std::vector<double> values(plain.size());
  std::ranges::transform(plain, values.begin(), [&](int64_t j) { return model.coef[output][j]; });
  std::vector<int64_t> features = largest(values, count);
  for (int64_t& own : features) own = plain[own];
  return features;
}

// The units that are predicted best, or the first outputs.
std::vector<int64_t> drawn_outputs(const trainer::Model& model) {
  std::vector<double> explained(model.coef.size());
  for (size_t k = 0; k < std::min(explained.size(), model.scores.size()); ++k) {
    explained[k] = model.scores[k].mcfadden;
  }
  return largest(explained, most_drawn_outputs);
}

std::string of_how_many(size_t shown, size_t all) {
  return shown == all ? "" : fmt::format("The {} largest of {}. ", shown, format_count(all));
}

// Half the width of the coefficient's 95% interval, or 0 if it has none.
double margin_of(const trainer::Model& model, int64_t output, int64_t feature) {
  if (model.std_errors.empty()) return 0;
  const double margin = trainer::Wald(0, model.std_errors[output][feature]).high;
  return margin > 0 ? margin : 0;
}

void add_coefficients(Page& page, const trainer::Model& model, const Speller& spell) {
  const bool has_errors = !model.std_errors.empty();
  const int64_t first = model.is_multinomial() && model.spec.alpha == 0 ? 1 : 0;
  const int64_t end = std::min(std::ssize(model.coef), first + most_drawn_outputs);
  const size_t plain = model.plain_features().size();
  if (plain > 0)
    page.add_heading(end == std::ssize(model.coef) ? "Coefficients"
                                                   : fmt::format("Coefficients of {} of {} outputs",
                                                                 end - first, model.coef.size()));
  for (int64_t k = first; k < end && plain > 0; ++k) {
    IntervalPlot plot{model.output_label(k)};
    if (first == 1) plot.title += " against " + model.output_label(0);
    for (const int64_t j : largest_plain(model, k, most_plotted_features)) {
      plot.rows.push_back({model.feature_label(j), model.coef[k][j], margin_of(model, k, j)});
    }
    plot.note = of_how_many(plot.rows.size(), plain) +
                (!has_errors       ? spell("Fit with [[std_errors]] for intervals")
                 : model.is_robust ? "With robust 95% intervals; grey ones include 0"
                                   : "With 95% intervals; grey ones include 0");
    page.add(plot);
  }
}

void add_tables(Page& page, const trainer::Model& model) {
  for (int64_t k = 0; k < std::min(std::ssize(model.coef), most_drawn_outputs); ++k) {
    const std::vector<int64_t> features = largest_plain(model, k, most_listed_features);
    page.add_heading(of_how_many(features.size(), model.plain_features().size()) +
                     "Estimates for " + model.output_label(k));
    if (model.deviance.size() > 1) page.add_figures(fit_figures(model, k));
    page.add_table(coefficient_rows(model, k, features));
    if (!model.penalized_terms().empty()) page.add_table(smooth_rows(model, k));
  }
}

// A filter against the lag in milliseconds, at no more lags than a plot can show.
Series filter_of(const std::string& name, const double* coefficients, const data::Basis& basis,
                 data::Nanoseconds bin, int64_t first_lag = 1) {
  Series series{name};
  for (int64_t lag = 1; lag <= basis.lags; lag += 1 + basis.lags / 200) {
    series.points.emplace_back(
        1e3 * data::seconds_of((first_lag + lag - 1) * bin),
        std::inner_product(coefficients, coefficients + basis.functions, basis.at_lag(lag), 0.0));
  }
  return series;
}

double peak_of(const Series& series) {
  return std::ranges::max(series.points, {},
                          [](const auto& point) { return std::abs(point.second); })
      .second;
}

void add_covariates(Page& page, const trainer::Model& model, const data::SpikeOptions& spikes,
                    int64_t k) {
  const std::string title = "Covariates of unit " + model.outputs[k];
  CurvePlot filters{title, "", "lag, ms", "weight"};
  IntervalPlot plain{title, "Those without a history"};
  for (const auto& [j, own] : model.covariate_filters()) {
    const data::Covariate& covariate = *own;
    if (covariate.basis.lags == 0 && std::ssize(plain.rows) < most_plotted_features) {
      plain.rows.push_back({covariate.name, model.coef[k][j], margin_of(model, k, j)});
    } else if (covariate.basis.lags > 0 && std::ssize(filters.series) < most_filters) {
      filters.series.push_back(filter_of(covariate.name, &model.coef[k][j], covariate.basis,
                                         spikes.bin_ns, spikes.covariate_delay(1)));
    }
  }
  if (!filters.series.empty()) page.add(filters);
  if (!plain.rows.empty()) page.add(plain);
}

void add_couplings(Page& page, const trainer::Model& model, const data::SpikeOptions& spikes) {
  if (spikes.units.empty()) {
    for (const int64_t k : drawn_outputs(model)) add_covariates(page, model, spikes, k);
    return;
  }
  const auto filter = [&](int64_t k, int64_t source) {
    return filter_of("from " + spikes.units[source],
                     &model.coef[k][source * spikes.basis.functions], spikes.basis, spikes.bin_ns);
  };
  const auto peaks = [&](int64_t k) {
    std::vector<double> values;
    for (int64_t n = 0; n < std::ssize(spikes.units); ++n) values.push_back(peak_of(filter(k, n)));
    return values;
  };
  HeatMap map{"Who drives whom", "Each filter at its peak: orange excites, blue inhibits",
              "source unit",     "target unit",
              spikes.units,      model.outputs};
  if (std::ssize(map.columns) > most_mapped_units || std::ssize(map.rows) > most_mapped_units) {
    map.note += fmt::format(". Only the first {} units", most_mapped_units);
    map.columns.resize(std::min(std::ssize(map.columns), most_mapped_units));
    map.rows.resize(std::min(std::ssize(map.rows), most_mapped_units));
  }
  for (int64_t k = 0; k < std::ssize(map.rows); ++k) {
    std::copy_n(peaks(k).begin(), map.columns.size(), std::back_inserter(map.values));
  }
  page.add_heading("Couplings");
  page.add(map);
  const std::vector<int64_t> shown = drawn_outputs(model);
  page.add_heading(
      shown.size() == model.coef.size()
          ? "Coupling filters"
          : fmt::format("Coupling filters of the {} units that are predicted best", shown.size()));
  for (const int64_t k : shown) {
    CurvePlot plot{"Onto unit " + model.outputs[k],
                   fmt::format("Its strongest sources. McFadden's R² is {:.3f}",
                               k < std::ssize(model.scores) ? model.scores[k].mcfadden : 0),
                   "lag, ms", "weight"};
    for (const int64_t source : largest(peaks(k), most_filters)) {
      plot.series.push_back(filter(k, source));
    }
    page.add(plot);
    add_covariates(page, model, spikes, k);
  }
}

void add_sgd_trace(Page& page, const trainer::SgdTrace& sgd_trace,
                   const std::vector<trainer::PassRecord>& history) {
  CurvePlot trace{"Objective", "Of the coefficients' running estimate, ten times a pass", "pass",
                  "objective"};
  Series& estimates = trace.series.emplace_back();
  for (const trainer::TracePoint& point : sgd_trace.trace) {
    estimates.points.emplace_back(point.pass, point.objective);
  }
  trace.shows_zero = false;
  if (!sgd_trace.trace.empty()) page.add(trace);
  CurvePlot losses{"Loss", "Without the penalty", "pass", "loss", {{"training"}, {"validation"}}};
  losses.counts_x = true;
  losses.shows_zero = false;
  CurvePlot errors = losses;
  errors.title = "Error";
  errors.note = "The share of rows in the wrong class, or else the root mean squared error";
  errors.y_label = "error";
  const auto add = [](CurvePlot& plot, double pass, double training, double validation) {
    if (std::isfinite(training)) plot.series[0].points.emplace_back(pass, training);
    if (std::isfinite(validation)) plot.series[1].points.emplace_back(pass, validation);
  };
  for (double pass = 1; const trainer::PassRecord& record : history) {
    if (const std::optional<trainer::PassScores>& scores = record.scores) {
      add(losses, pass, scores->loss, scores->validation_loss);
      add(errors, pass, scores->error, scores->validation_error);
    }
    ++pass;
  }
  if (losses.series[0].points.empty()) return;
  page.add(losses);
  page.add(errors);
}

void add_passes(Page& page, const trainer::Model& model) {
  if (model.history.empty()) return;
  CurvePlot gaps{"Convergence", "How far the objective lay from its last value, relative to it",
                 "pass", "gap"};
  CurvePlot rates{"Throughput", "", "pass", "million rows a second"};
  gaps.is_logarithmic = true;
  gaps.counts_x = rates.counts_x = true;
  auto& gap_points = gaps.series.emplace_back().points;
  auto& rate_points = rates.series.emplace_back().points;
  const double last = model.history.back().objective;
  double fastest = 0;
  double pass = 0;
  for (const trainer::PassRecord& record : model.history) {
    const double gap = std::abs(record.objective - last) / (last > 0 ? last : 1);
    rate_points.emplace_back(++pass, record.rows_per_second / 1e6);
    if (gap > 1e-16) gap_points.emplace_back(pass, gap);
    fastest = std::max(fastest, record.bytes_per_second);
  }
  if (gap_points.empty()) gaps.note = "The first pass reached the optimum";
  rates.note = fastest > 0 ? fmt::format("Batches arrived at up to {:.3g} Gb/s", 8e-9 * fastest)
                           : "Every pass came from the cache";
  page.add_heading("The run");
  model.sgd_trace ? add_sgd_trace(page, *model.sgd_trace, model.history) : page.add(gaps);
  page.add(rates);
}

}  // namespace

std::string model_page(const trainer::Model& model, const Speller& spell) {
  const trainer::ModelSpec& spec = model.spec;
  Page page("glmfeed model",
            model.family_label() +
                (spec.alpha > 0 ? fmt::format(", alpha {:g}, {}L1 ratio {:g}", spec.alpha,
                                              spec.group_lasso ? "group " : "", spec.l1_ratio)
                                : ""));
  if (!model.is_done()) {
    page.add_command(fmt::format("Not converged ({}): these are not estimates", model.stop_reason));
  }
  Figures figures{{format_count(model.rows), model.spikes ? "bins" : "rows"},
                  {format_count(std::ssize(model.coef[0])), "features"}};
  if (model.rows_dropped > 0)
    figures.emplace_back(format_count(model.rows_dropped), "rows dropped");
  if (!model.history.empty()) {
    figures.emplace_back(format_count(model.passes()), "passes");
    figures.emplace_back(format_duration(model.history.back().seconds), "in all");
  }
  page.add_figures(figures);
  if (model.deviance.size() == 1) page.add_figures(fit_figures(model, 0));
  if (model.search) add_search(page, *model.search, &model);
  add_term_plots(page, model, drawn_outputs(model));
  model.spikes ? add_couplings(page, model, *model.spikes) : add_coefficients(page, model, spell);
  add_passes(page, model);
  if (!model.spikes) add_tables(page, model);
  return page.finish();
}

}  // namespace glmfeed::report
