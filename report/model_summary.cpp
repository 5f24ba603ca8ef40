#include "report/model_summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/units.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::report {
namespace {

constexpr int64_t most_columns_of_outputs = 5;

// A row for each of the first outputs, under a header.
std::string output_table(const trainer::Model& model, int64_t outputs,
                         std::vector<std::string> header,
                         const std::function<std::vector<std::string>(int64_t)>& cells) {
  constexpr int64_t most_outputs = 40;
  const int64_t shown = outputs <= most_outputs ? outputs : 10;
  const auto line = [](const std::string& label, const std::vector<std::string>& row) {
    return fmt::format("{:<12}{:>15}\n", printable(label, 20), fmt::join(row, ""));
  };
  if (!model.penalties.empty()) header.emplace_back("alpha");
  std::string text = line(model.spikes ? "unit" : "output", header);
  for (int64_t k = 0; k < shown; ++k) {
    std::vector<std::string> row = cells(k);
    if (!model.penalties.empty()) row.push_back(number_text(model.penalties[k].alpha, 4));
    text += line(model.is_multinomial()  ? "all classes"
                 : model.outputs.empty() ? std::to_string(k)
                                         : model.outputs[k],
                 row);
  }
  return text + (shown < outputs ? fmt::format("... and {} more\n", outputs - shown) : "");
}

std::string ratio(double value) { return std::isnan(value) ? "-" : fmt::format("{:.4f}", value); }

std::string unit_table(const trainer::Model& model, const data::SpikeOptions& spikes) {
  const std::vector<size_t> smooths = model.penalized_terms();
  const auto cells = [&](int64_t k) -> std::vector<std::string> {
    int64_t sources = 0;
    for (int64_t n = 0; n < std::ssize(spikes.units); ++n) {
      const auto coefficients =
          std::span(model.coef[k]).subspan(n * spikes.basis.functions, spikes.basis.functions);
      sources += std::ranges::count(coefficients, 0.0) < std::ssize(coefficients) ? 1 : 0;
    }
    // A model file need not hold these figures.
    const trainer::Scores scores =
        k < std::ssize(model.scores) ? model.scores[k] : trainer::Scores{NAN, NAN, NAN, NAN};
    const double rate = scores.mean / data::seconds_of(spikes.bin_ns);
    std::vector row{std::isnan(rate) ? "-" : fmt::format("{:.3g}", rate)};
    if (!spikes.units.empty()) row.push_back(format_count(sources));
    double edf = 0;
    for (const size_t t : smooths) edf += model.terms[k][t].edf;
    if (!smooths.empty()) row.push_back(number_text(edf, 3));
    row.insert(row.end(), {ratio(scores.mcfadden), ratio(scores.cohen)});
    return row;
  };
  std::vector<std::string> header{"rate, Hz"};
  if (!spikes.units.empty()) header.emplace_back("sources used");
  if (!smooths.empty()) header.emplace_back("edf of smooths");
  header.insert(header.end(), {"R2, McFadden", "R2, Cohen"});
  return output_table(model, std::ssize(model.coef), header, cells);
}

std::string figures_line(const trainer::Model& model, int64_t target) {
  std::vector<std::string> parts;
  for (const auto& [value, label] : fit_figures(model, target)) {
    parts.push_back(fmt::format("{} {}", label, value));
  }
  return fmt::format("{}\n", fmt::join(parts, ", "));
}

// The outputs side by side.
std::string plain_table(const trainer::Model& model, std::span<const int64_t> features,
                        int64_t outputs) {
  TextTable table = coefficient_rows(model, 0, features);
  if (model.coef.size() > 1) table[0][1] = printable(model.output_label(0), 20);
  for (int64_t k = 1; k < outputs; ++k) {
    const TextTable own = coefficient_rows(model, k, features);
    table[0].push_back(printable(model.output_label(k), 20));
    for (size_t i = 1; i < own.size(); ++i) table[i].push_back(own[i][1]);
  }
  return aligned(table);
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
                                            const trainer::FitOptions& options) {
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
  if (!model.aliased.empty()) {
    warnings.push_back("these features are constant or repeat others, and get coefficient 0: " +
                       some_of(std::ssize(model.aliased), 10,
                               [&](int64_t i) { return model.feature_label(model.aliased[i]); }));
  }
  if (model.is_theta_estimated && model.spec.likelihood.shape >= trainer::max_theta) {
    warnings.emplace_back(
        "theta is at its limit, since the target varies no more than [[family=poisson]] expects");
  }
  return warnings;
}

TextTable coefficient_rows(const trainer::Model& model, int64_t output,
                           std::span<const int64_t> features) {
  const bool has_errors = !model.std_errors.empty();
  TextTable table{{"feature", "coefficient"}};
  if (has_errors) table[0].insert(table[0].end(), {"std err", "z", "P>|z|", "[0.025", "0.975]"});
  const auto add = [&](const std::string& name, double estimate, double error) {
    auto& row = table.emplace_back(std::vector{printable(name, 48), number_text(estimate, 6)});
    if (!has_errors) return;
    const trainer::Wald wald(estimate, error);
    row.insert(row.end(),
               {number_text(error, 4),
                std::abs(wald.z) < 1e6 ? fmt::format("{:.2f}", wald.z) : number_text(wald.z, 3),
                wald.p < 1e-300 ? "<1e-300" : number_text(wald.p, wald.p < 1e-3 ? 2 : 3),
                number_text(wald.low, 5), number_text(wald.high, 5)});
  };
  if (model.spec.intercept) {
    add("(intercept)", model.intercept[output],
        has_errors ? model.intercept_std_errors[output] : 0);
  }
  for (const int64_t j : features) {
    add(model.feature_label(j), model.coef[output][j],
        has_errors ? model.std_errors[output][j] : 0);
  }
  return table;
}

TextTable smooth_rows(const trainer::Model& model, int64_t output) {
  TextTable table{{"term", "edf", "features", "penalty"}};
  for (const size_t t : model.penalized_terms()) {
    const trainer::TermFit& term = model.terms[output][t];
    table.push_back({printable(term.name, 48), fmt::format("{:.2f}", term.edf),
                     format_count(term.size),
                     some_of(std::ssize(term.penalties), 3,
                             [&](int64_t i) { return number_text(term.penalties[i], 3); })});
  }
  return table;
}

Figures fit_figures(const trainer::Model& model, int64_t target) {
  Figures figures;
  const auto add = [&](double value, int digits, const char* label) {
    if (!std::isnan(value)) figures.emplace_back(number_text(value, digits), label);
  };
  if (target < std::ssize(model.deviance)) add(model.deviance[target], 8, "deviance");
  if (target >= std::ssize(model.statistics)) return figures;
  const trainer::FitStatistics& statistics = model.statistics[target];
  figures.emplace_back(format_count(statistics.residual_dof), "residual df");
  add(statistics.pearson, 6, "Pearson chi2");
  add(statistics.dispersion, 6, "dispersion");
  add(statistics.log_likelihood, 8, "log-likelihood");
  add(statistics.aic, 8, "AIC");
  return figures;
}

std::string model_summary(const trainer::Model& model) {
  if (model.spikes) return unit_table(model, *model.spikes);
  const bool has_errors = !model.std_errors.empty();
  const int64_t count = std::ssize(model.coef[0]);
  std::vector<int64_t> features = model.plain_features();
  const bool is_cut = std::ssize(features) > (has_errors ? 300 : 60);
  if (is_cut) features.resize(10);
  const int64_t outputs = std::min(std::ssize(model.coef), most_columns_of_outputs);
  const bool has_baseline = model.is_multinomial() && model.spec.alpha == 0;
  std::string text = model.family_label();
  if (has_baseline) text += fmt::format(", against \"{}\"", printable(model.outputs[0], 40));
  if (const auto levels = trainer::target_levels(model.inputs, 0);
      model.coef.size() == 1 && levels.size() == 2) {
    text += fmt::format(", for \"{}\"", printable(levels[1], 40));
  }
  if (has_errors) text += model.is_robust ? "; robust (HC0) errors" : "; classical errors";
  text += "\n";
  if (model.deviance.size() == 1) text += figures_line(model, 0);
  if (!has_errors) text += "\n" + plain_table(model, features, outputs);
  for (int64_t k = has_baseline ? 1 : 0; has_errors && k < outputs; ++k) {
    text +=
        model.coef.size() > 1 ? fmt::format("\n{}\n", printable(model.output_label(k), 80)) : "\n";
    if (model.deviance.size() > 1) text += figures_line(model, k);
    text += aligned(coefficient_rows(model, k, features));
  }
  if (!model.penalized_terms().empty()) text += "\n" + aligned(smooth_rows(model, 0));
  if (is_cut || outputs < std::ssize(model.coef)) {
    text += fmt::format("... the model file has all {} of {}\n", counted(count, "feature"),
                        counted(std::ssize(model.coef), "output"));
  }
  return text;
}

std::string score_table(const trainer::PredictResult& result, const trainer::Model& model) {
  if (result.scores.empty()) {
    return fmt::format("{} predicted; none has a target to score\n", counted(result.rows, "row"));
  }
  const bool has_classes = !result.accuracies.empty();
  std::vector<std::string> header{"mean deviance", "R2, McFadden", "R2, Cohen"};
  if (has_classes) header.emplace_back("accuracy");
  const auto cells = [&](int64_t k) {
    const trainer::Scores& scores = result.scores[k];
    std::vector row{fmt::format("{:.6g}", scores.mean_deviance), ratio(scores.mcfadden),
                    ratio(scores.cohen)};
    if (has_classes) row.push_back(ratio(result.accuracies[k]));
    return row;
  };
  return output_table(model, std::ssize(result.scores), header, cells) +
         fmt::format("scored on {} of {}\n", format_count(result.rows_scored),
                     counted(result.rows, "row"));
}

}  // namespace glmfeed::report
