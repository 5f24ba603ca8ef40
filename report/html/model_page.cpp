// The page of a fitted model, and that of its scores on other rows.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/units.hpp"
#include "report/html/coupling_plots.hpp"
#include "report/html/diagnostic_plots.hpp"
#include "report/html/pages.hpp"
#include "report/html/run_plots.hpp"
#include "report/html/term_plots.hpp"
#include "report/model_summary.hpp"
#include "report/tables.hpp"
#include "trainer/model/estimates.hpp"

namespace glmfeed::report {
namespace {

// These limits keep a page small enough to open and to read.
constexpr int64_t most_plotted_features = 60;
constexpr int64_t most_listed_features = 500;
constexpr int64_t most_drawn_outputs = 12;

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

// Those of `features` that have the largest coefficients, in their own order.
std::vector<int64_t> largest_of(const std::vector<int64_t>& features,
                                const std::vector<double>& coef, int64_t count) {
  std::vector<double> values(features.size());
  std::ranges::transform(features, values.begin(), [&](int64_t j) { return coef[j]; });
  std::vector<int64_t> found = largest(values, count);
  for (int64_t& own : found) own = features[own];
  return found;
}

// The units that are predicted best, or the first outputs.
std::vector<int64_t> drawn_outputs(const trainer::Model& model) {
  std::vector<double> explained(model.coef.size(), 1);
  for (size_t k = 0; k < std::min(explained.size(), model.scores.size()); ++k)
    explained[k] = model.scores[k].mcfadden;
  if (has_base_class(model)) explained[0] = 0;
  return largest(explained, std::min(most_drawn_outputs,
                                     std::ssize(explained) - (has_base_class(model) ? 1 : 0)));
}

std::string of_how_many(size_t shown, size_t all) {
  return shown == all ? "" : fmt::format("The {} largest of {}. ", shown, format_count(all));
}

// Those features that no term's panel shows.
void add_coefficients(Page& page, const trainer::Model& model, const std::vector<int64_t>& features,
                      const Speller& spell) {
  if (features.empty()) return;
  const std::vector<int64_t> outputs = drawn_outputs(model);
  page.add_heading(
      std::ssize(model.coef) <= most_drawn_outputs
          ? "Coefficients"
          : fmt::format("Coefficients of {} of {} outputs", outputs.size(), model.coef.size()));
  for (const int64_t k : outputs) {
    IntervalPlot plot{model.output_label(k)};
    if (has_base_class(model)) plot.title += " against " + model.output_label(0);
    const trainer::Estimates estimates(model, k);
    for (const int64_t j : largest_of(features, model.coef[k], most_plotted_features)) {
      const trainer::Estimate own = estimates.feature(j);
      plot.rows.push_back({model.feature_label(j), own.value, own.lower, own.upper});
    }
    plot.note = of_how_many(plot.rows.size(), features.size()) +
                (model.std_errors.empty() ? spell("Fit with [[std_errors]] for intervals")
                                          : "With 95% intervals; grey ones include 0");
    page.add(plot);
  }
}

// Where there are too many to list, the levels of the largest terms go first.
std::vector<int64_t> listed_features(const trainer::Model& model, int64_t output) {
  std::vector<int64_t> features = model.plain_features();
  std::vector<trainer::TermFit> terms =
      model.terms.empty() ? std::vector<trainer::TermFit>() : model.terms[0];
  std::ranges::stable_sort(terms, std::greater(), &trainer::TermFit::size);
  for (const trainer::TermFit& term : terms) {
    if (std::ssize(features) <= most_listed_features || term.size < most_plotted_features) break;
    std::erase_if(features,
                  [&](int64_t j) { return j >= term.first && j < term.first + term.size; });
  }
  return largest_of(features, model.coef[output], most_listed_features);
}

void add_tables(Page& page, const trainer::Model& model) {
  for (int64_t k = 0; k < std::min(std::ssize(model.coef), most_drawn_outputs); ++k) {
    const std::vector<int64_t> features = listed_features(model, k);
    page.add_heading("Estimates for " + model.output_label(k));
    if (const size_t all = model.plain_features().size(); features.size() < all)
      page.add_text(fmt::format("{} of {} features; glmfeed export writes all.", features.size(),
                                format_count(all)));
    if (model.deviance.size() > 1) page.add_figures(fit_figures(model, k));
    if (const TextTable terms = term_rows(model, k); !terms.empty()) page.add_table(terms);
    page.add_table(coefficient_rows(model, k, features));
  }
}

Page start_page(std::string_view title, const trainer::Model& model) {
  const trainer::ModelSpec& spec = model.spec;
  std::string about = model.family_label();
  if (spec.alpha > 0)
    about += fmt::format(", alpha {:g}, {}L1 ratio {:g}", spec.alpha,
                         spec.group_lasso ? "group " : "", spec.l1_ratio);
  for (const std::string& line : {errors_line(model), absorbed_line(model), left_out_line(model)})
    about += line.empty() ? "" : "; " + line;
  Page page(title, about);
  if (model.formula && !model.formula->text.empty()) page.add_command(model.formula->text);
  if (!model.is_done())
    page.add_command(fmt::format("Not converged ({}): these are not estimates", model.stop_reason));
  return page;
}

}  // namespace

std::string model_page(const trainer::Model& model, const Speller& spell) {
  Page page = start_page("glmfeed model", model);
  Figures figures{{format_count(model.rows), model.spikes ? "bins" : "rows"},
                  {format_count(std::ssize(model.coef[0])), "features"}};
  if (model.rows_dropped > 0)
    figures.emplace_back(format_count(model.rows_dropped), "rows dropped");
  if (model.deviance.size() == 1 && model.null_deviance.size() == 1 && model.null_deviance[0] > 0)
    figures.emplace_back(
        fmt::format("{:.1f}%", 100 * (1 - model.deviance[0] / model.null_deviance[0])),
        "of the deviance explained");
  if (model.diagnostics.size() == 1)
    std::ranges::copy(ranking_figures(model.diagnostics[0]), std::back_inserter(figures));
  page.add_figures(figures);
  const std::vector<int64_t> others = add_term_plots(page, model, drawn_outputs(model));
  model.spikes ? add_coupling_plots(page, model, drawn_outputs(model))
               : add_coefficients(page, model, others, spell);
  add_diagnostic_plots(page, model, model.diagnostics);
  if (model.search) add_search(page, *model.search, &model);
  if (!model.spikes) add_tables(page, model);
  if (model.deviance.size() == 1) page.add_figures(fit_figures(model, 0));
  add_run_plots(page, model);
  return page.finish();
}

std::string scores_page(const trainer::Model& model, const trainer::PredictResult& result,
                        const std::string& data) {
  Page page = start_page("glmfeed scores on " + data, model);
  Figures figures{{format_count(result.rows_scored), "rows scored"}};
  if (result.scores.size() == 1) {
    figures.emplace_back(number_text(result.scores[0].mean_deviance, 6), "mean deviance");
    figures.emplace_back(number_text(100 * result.scores[0].cohen, 3) + "%",
                         "of the deviance explained");
  }
  if (result.diagnostics.size() == 1)
    std::ranges::copy(ranking_figures(result.diagnostics[0]), std::back_inserter(figures));
  page.add_figures(figures);
  add_diagnostic_plots(page, model, result.diagnostics);
  return page.finish();
}

}  // namespace glmfeed::report
