#include "report/html/coupling_plots.hpp"

#include <algorithm>
#include <numeric>

#include "report/filters.hpp"
#include "report/model_summary.hpp"

namespace glmfeed::report {
namespace {

constexpr size_t most_mapped_units = 256;
constexpr size_t most_listed_couplings = 100;
constexpr size_t most_listed_covariates = 60;

// Against the lag in milliseconds, at no more lags than a plot can show.
Series series_of(const std::string& name, const std::vector<FilterPoint>& points, double critical) {
  Series series{name};
  for (size_t i = 0; i < points.size(); i += 1 + points.size() / 200) {
    series.points.emplace_back(1e3 * points[i].lag, points[i].weight);
    if (!std::isnan(points[0].std_error)) series.margins.push_back(critical * points[i].std_error);
  }
  return series;
}

HeatMap coupling_map(const trainer::Model& model, std::span<const Filter> units) {
  const bool has_tests = !model.coupling_q_values.empty();
  HeatMap map{"Who drives whom",
              "Each filter at its peak: orange excites, blue inhibits",
              "source unit",
              "target unit",
              model.spikes.value().units,
              model.outputs};
  if (has_tests) map.note += ". Only the couplings between units that count";
  if (std::max(map.columns.size(), map.rows.size()) > most_mapped_units) {
    map.note += fmt::format(". Only the first {} units", most_mapped_units);
    map.columns.resize(std::min(map.columns.size(), most_mapped_units));
    map.rows.resize(std::min(map.rows.size(), most_mapped_units));
  }
  for (size_t k = 0; k < map.rows.size(); ++k) {
    for (size_t n = 0; n < map.columns.size(); ++n) {
      const bool is_shown = !has_tests || model.coupling_q_values[k][n] <= false_discovery_rate;
      map.values.push_back(is_shown ? peak_of(units[n].points(model, k)).weight : 0);
    }
  }
  return map;
}

// The main filters onto unit k. Confidence bands overlap, so fewer filters are drawn with them.
void add_sources(Page& page, const trainer::Model& model, std::span<const Filter> units, size_t k) {
  const bool has_tests = !model.coupling_p_values.empty();
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t n = 0; n < units.size(); ++n)
    ranked.emplace_back(has_tests ? std::fmin(model.coupling_p_values[k][n], 2)
                                  : -std::abs(peak_of(units[n].points(model, k)).weight),
                        n);
  std::ranges::sort(ranked);
  ranked.resize(std::min<size_t>(ranked.size(), model.std_errors.empty() ? 6 : 4));
  CurvePlot plot{"Onto unit " + model.outputs[k],
                 fmt::format("Its {}. McFadden's R² is {:.3f}",
                             has_tests ? "surest sources, with 95% bands" : "strongest sources",
                             k < model.scores.size() ? model.scores[k].mcfadden : 0),
                 "lag, ms", "weight"};
  const double critical = trainer::Estimates(model, k).critical();
  for (const auto& [rank, n] : ranked)
    plot.series.push_back(
        series_of("from " + units[n].source, units[n].points(model, k), critical));
  page.add(plot);
}

void add_covariates(Page& page, const trainer::Model& model, std::span<const Filter> covariates,
                    size_t k) {
  const std::string title = "Covariates of unit " + model.outputs[k];
  CurvePlot filters{title, "", "lag, ms", "weight"};
  IntervalPlot plain{title, "Those without a history"};
  const trainer::Estimates estimates(model, k);
  for (const Filter& own : covariates) {
    if (own.basis != nullptr && filters.series.size() < colour_count) {
      filters.series.push_back(series_of(own.source, own.points(model, k), estimates.critical()));
    } else if (own.basis == nullptr && plain.rows.size() < most_listed_covariates) {
      const trainer::Estimate found = estimates.feature(own.present.value());
      plain.rows.push_back({own.source, found.value, found.lower, found.upper});
    }
  }
  if (!filters.series.empty()) page.add(filters);
  if (!plain.rows.empty()) page.add(plain);
}

}  // namespace

void add_coupling_plots(Page& page, const trainer::Model& model, std::span<const int64_t> outputs) {
  const std::vector<Filter> filters = filters_of(model);
  const auto units = std::span(filters).first(model.spikes.value().units.size());
  if (!units.empty()) {
    page.add_heading("Couplings");
    page.add_text(couplings_line(model));
    page.add(coupling_map(model, units));
    page.add_heading(outputs.size() == model.coef.size()
                         ? "Coupling filters"
                         : fmt::format("Coupling filters of the {} units that are predicted best",
                                       outputs.size()));
  }
  for (const int64_t k : outputs) {
    if (!units.empty()) add_sources(page, model, units, k);
    add_covariates(page, model, std::span(filters).subspan(units.size()), k);
  }
  if (discovered_couplings(model).empty()) return;
  page.add_heading("The surest couplings");
  page.add_table(coupling_rows(model, most_listed_couplings));
}

}  // namespace glmfeed::report
