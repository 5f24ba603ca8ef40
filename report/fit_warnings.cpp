#include "report/fit_warnings.hpp"

#include <algorithm>
#include <iterator>

#include "base/units.hpp"
#include "report/model_summary.hpp"

namespace glmfeed::report {
namespace {

std::optional<std::string> rows_left_out(const trainer::Model& model) {
  if (model.rows_separated + model.rows_singleton == 0) return std::nullopt;
  return fmt::format("{}, and a level that has only such rows gets no prediction",
                     left_out_line(model));
}

// Pearson's chi2 / dof has a variance of at least 2 / dof, and must be 5 deviations above 1.
std::optional<std::string> overdispersion(const trainer::Model& model) {
  const trainer::Likelihood likelihood = model.spec.likelihood;
  const bool has_counts =
      likelihood.response() == trainer::Response::counts || model.has_proportions;
  if (!has_counts || model.spikes || model.spec.has_dispersion() || model.is_robust ||
      !model.clusters.empty() || model.bootstrap)
    return std::nullopt;
  for (const trainer::FitStatistics& statistics : model.statistics) {
    const auto dof = static_cast<double>(statistics.residual_dof);
    const double ratio = statistics.pearson / dof;
    if (!(dof > 0 && ratio > std::max(1.5, 1 + 5 * std::sqrt(2 / dof)))) continue;
    return fmt::format(
        "the counts are overdispersed: they vary {:.3g} times as much as the {} family expects, so "
        "these errors are too small; give [[dispersion=estimate]], [[robust]] or [[cluster]]",
        ratio, name_of(likelihood.family));
  }
  return std::nullopt;
}

std::optional<std::string> failed_replicates(const trainer::Model& model) {
  const int64_t most = model.bootstrap ? std::ranges::max(model.bootstrap->failures) : 0;
  if (most == 0) return std::nullopt;
  return fmt::format("{} of {} replicates reached no optimum, and the errors rest on the others",
                     most, model.bootstrap.value().replicates);
}

std::optional<std::string> absent_errors(const trainer::Model& model) {
  if (model.std_errors.empty() || model.spikes || model.bootstrap) return std::nullopt;
  const auto is_nan = [](double error) { return std::isnan(error); };
  if (!model.statistics.empty() && model.statistics.back().residual_dof <= 0 &&
      std::ranges::all_of(model.std_errors.back(), is_nan)) {
    return "the model has a coefficient for each row, which leaves no residuals to estimate "
           "errors from";
  }
  if (model.terms.empty()) return std::nullopt;
  for (const trainer::TermFit& term : model.terms.back()) {
    const auto errors = std::span(model.std_errors.back()).subspan(term.first, term.size);
    const auto coef = std::span(model.coef.back()).subspan(term.first, term.size);
    if (std::ranges::count(coef, 0.0) < term.size && std::ranges::all_of(errors, is_nan))
      return fmt::format(
          "{} has too many levels for errors of their own, but the others allow for them; "
          "[[bootstrap]] gives all",
          printable(term.name, 200));
  }
  return std::nullopt;
}

}  // namespace

std::vector<std::string> warnings_before_fit(const trainer::FitOptions& options,
                                             const data::Manifest& manifest) {
  const trainer::ModelSpec& spec = options.spec;
  std::vector<std::string> warnings;
  if (spec.alpha == 0 && spec.l1_ratio > 0 && options.output_penalties.empty()) {
    warnings.emplace_back("without [[alpha]] there is no penalty, and so no lasso");
  }
  const bool is_penalty_shaped = options.standardizes || !options.penalty_factors.empty();
  if (spec.alpha == 0 && is_penalty_shaped && options.output_penalties.empty()) {
    warnings.push_back(
        fmt::format("without [[alpha]] there is no penalty for {} to change",
                    options.standardizes ? "[[standardize]]" : "[[penalty_factor]]"));
  }
  if (options.std_errors && spec.alpha > 0) {
    warnings.emplace_back("standard errors leave out the bias that [[alpha]] brings");
  }
  const trainer::Link link = spec.likelihood.link;
  if (data::find_input(manifest.inputs, data::Role::exposure) != nullptr &&
      link != trainer::Link::log && link != trainer::Link::cloglog) {
    warnings.push_back(fmt::format(
        "[[exposure]] adds its logarithm, which with the {} link does not scale the mean",
        name_of(link)));
  }
  const bool has_formula = manifest.formula && !manifest.formula->text.empty();
  if (!spec.intercept && !manifest.keep_all_levels && !has_formula &&
      data::find_tensor(manifest.schema, data::codes_name) >= 0) {
    warnings.emplace_back(
        "without an intercept, each category's first level is held at 0; see [[keep_all_levels]]");
  }
  return warnings;
}

std::vector<std::string> warnings_after_fit(const trainer::FitResult& result,
                                            const trainer::FitOptions& options,
                                            const data::Manifest& manifest) {
  const trainer::Model& model = result.model;
  std::vector<std::string> warnings;
  const double expected_gap = options.method == trainer::Method::svrg ? options.tolerance : 0.02;
  if (model.sgd_trace && model.stop_reason == name_of(trainer::Stop::max_passes) &&
      !model.sgd_trace->best_pass && result.relative_gap > expected_gap) {
    warnings.push_back(
        fmt::format("the passes ran out at a relative gap to the optimum of about {:.1g}; raise "
                    "[[max_passes]], or use [[solver=auto]]",
                    result.relative_gap));
  }
  if (const auto target = options.stochastic.target_loss; target && model.objective > *target) {
    warnings.push_back(fmt::format("[[target_loss={}]] was not reached", *target));
  }
  std::vector<int64_t> aliased;
  std::ranges::set_difference(model.aliased, model.unfitted_features(),
                              std::back_inserter(aliased));
  // Most LIBSVM files count from 1, and the others often keep a constant in column 0.
  if (manifest.format == "libsvm") std::erase(aliased, 0);
  if (!aliased.empty()) {
    warnings.push_back(
        fmt::format("{}these features are constant or repeat others{}, and get coefficient 0: ",
                    model.rows_separated > 0 ? "without the separated rows, " : "",
                    model.effects.empty() ? "" : " or the absorbed effects") +
        some_of(std::ssize(aliased), 10,
                [&](int64_t i) { return model.feature_label(aliased[i]); }));
  }
  if (model.is_theta_estimated && model.spec.likelihood.shape >= trainer::max_theta) {
    warnings.emplace_back(
        "theta is at its limit, since the target varies no more than [[family=poisson]] expects");
  }
  for (const std::optional<std::string>& own : {rows_left_out(model), overdispersion(model),
                                                failed_replicates(model), absent_errors(model)}) {
    if (own) warnings.push_back(*own);
  }
  return warnings;
}

}  // namespace glmfeed::report
