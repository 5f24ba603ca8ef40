#include "report/model_summary.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/units.hpp"
#include "report/filters.hpp"
#include "report/tables.hpp"
#include "trainer/model/estimates.hpp"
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
    text += line(model.is_multinomial() ? "all classes" : name_of_output(model, k), row);
  }
  return text + (shown < outputs ? fmt::format("... and {} more\n", outputs - shown) : "");
}

std::string ratio(double value) { return std::isnan(value) ? "-" : fmt::format("{:.4f}", value); }

std::string statistic_text(double value) {
  return std::abs(value) < 1e6 ? fmt::format("{:.2f}", value) : number_text(value, 3);
}

std::string p_value_text(double p) {
  return p < 1e-300 ? "<1e-300" : number_text(p, p < 1e-3 ? 2 : 3);
}

std::string as_line(const std::string& phrase) { return phrase.empty() ? "" : phrase + "\n"; }

std::string coupling_summary(const trainer::Model& model) {
  const std::string line = couplings_line(model);
  if (line.empty()) return "";
  const TextTable rows = coupling_rows(model, 20);
  return fmt::format("\n{}{}\n", line, rows.size() > 1 ? "; the surest are" : "") +
         (rows.size() > 1 ? aligned(rows) : "");
}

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

TextTable coefficient_rows(const trainer::Model& model, int64_t output,
                           std::span<const int64_t> features) {
  const bool has_errors = !model.std_errors.empty();
  const bool has_tests = has_errors && !model.spec.has_lasso() && model.bounds.empty();
  const bool has_choices = model.bootstrap && model.spec.has_lasso();
  const std::string letter = std::isinf(model.test_dof(output)) ? "z" : "t";
  TextTable table{{"feature", "coefficient"}};
  if (has_errors) table[0].emplace_back("std err");
  if (has_tests) table[0].insert(table[0].end(), {letter, "P>|" + letter + "|"});
  if (has_errors) table[0].insert(table[0].end(), {"[0.025", "0.975]"});
  if (has_choices) table[0].emplace_back("chosen");
  const auto add = [&](const std::string& name, const trainer::Estimate& own) {
    auto& row = table.emplace_back(std::vector{printable(name, 48), number_text(own.value, 6)});
    if (has_errors) row.push_back(number_text(own.std_error, 4));
    if (has_tests)
      row.insert(row.end(), {statistic_text(own.statistic), p_value_text(own.p_value)});
    if (has_errors) row.insert(row.end(), {number_text(own.lower, 5), number_text(own.upper, 5)});
    if (has_choices)
      row.push_back(std::isnan(own.chosen) ? "-" : fmt::format("{:.0f}%", 100 * own.chosen));
  };
  const trainer::Estimates estimates(model, output);
  if (reports_intercept(model)) add("(intercept)", estimates.intercept());
  for (const int64_t j : features) add(model.feature_label(j), estimates.feature(j));
  return table;
}

TextTable term_rows(const trainer::Model& model, int64_t output) {
  if (model.terms.empty()) return {};
  const bool has_penalties = !model.penalized_terms().empty();
  const bool has_tests = std::ranges::any_of(
      model.terms[output], [](const trainer::TermFit& term) { return !std::isnan(term.p_value); });
  TextTable table{{"term", "edf", "features"}};
  if (has_penalties) table[0].emplace_back("penalty");
  if (has_tests) table[0].insert(table[0].end(), {model.spec.has_dispersion() ? "F" : "chi2", "P"});
  for (const trainer::TermFit& term : model.terms[output]) {
    if (term.penalties.empty() && !(has_tests && (term.size > 1 || model.is_multinomial())))
      continue;
    auto& row = table.emplace_back(
        std::vector{printable(term.name, 48), statistic_text(term.edf), format_count(term.size)});
    if (has_penalties)
      row.push_back(some_of(std::ssize(term.penalties), 3,
                            [&](int64_t i) { return number_text(term.penalties[i], 3); }));
    if (has_tests)
      row.insert(row.end(), {statistic_text(term.statistic), p_value_text(term.p_value)});
  }
  return table.size() > 1 ? table : TextTable();
}

TextTable coupling_rows(const trainer::Model& model, size_t most) {
  const std::vector<Filter> filters = filters_of(model);
  TextTable table{{"source", "target", "peak", "at ms", "P", "q"}};
  for (const auto [k, n] : discovered_couplings(model)) {
    if (table.size() > most) break;
    const FilterPoint peak = peak_of(filters[n].points(model, k));
    table.push_back({printable(filters[n].source, 20), printable(model.outputs[k], 20),
                     number_text(peak.weight, 3), number_text(1e3 * peak.lag, 4),
                     p_value_text(model.coupling_p_values[k][n]),
                     p_value_text(model.coupling_q_values[k][n])});
  }
  return table;
}

std::string couplings_line(const trainer::Model& model) {
  int64_t tested = 0;
  for (const std::vector<double>& own : model.coupling_q_values)
    tested += std::ranges::count_if(own, [](double q) { return q >= 0; });
  if (tested == 0) return "";
  return fmt::format("{} of {} between units count at a false discovery rate of {:g}%",
                     format_count(std::ssize(discovered_couplings(model))),
                     counted(tested, "coupling"), 100 * false_discovery_rate);
}

std::string errors_line(const trainer::Model& model) {
  if (model.std_errors.empty()) return "";
  std::vector<std::string> ways;
  for (const auto& [name, count] : model.clusters)
    ways.push_back(printable(name, 80) +
                   (count > 0 ? fmt::format(" ({})", format_count(count)) : ""));
  const std::string clustered =
      ways.empty() ? "" : fmt::format(" clustered by {}", fmt::join(ways, " and "));
  if (model.bootstrap)
    return fmt::format("errors from {}{}",
                       counted(model.bootstrap->replicates, "bootstrap replicate"), clustered);
  if (!ways.empty()) return "errors" + clustered;
  if (model.is_robust) return model.effects.empty() ? "robust (HC0) errors" : "robust (HC1) errors";
  return model.spec.estimates_dispersion ? "classical errors with an estimated dispersion"
                                         : "classical errors";
}

std::string absorbed_line(const trainer::Model& model) {
  if (model.effects.empty()) return "";
  const design::Design design = model.term_design();
  std::vector<std::string> parts;
  for (const design::Term& term : design.terms()) {
    if (term.is_absorbed)
      parts.push_back(fmt::format("{} ({})", printable(term.name, 80),
                                  format_count(model.fitted_levels(design, term))));
  }
  return fmt::format("absorbed: {}", fmt::join(parts, ", "));
}

std::string left_out_line(const trainer::Model& model) {
  std::vector<std::string> parts;
  if (model.rows_separated > 0) parts.push_back(counted(model.rows_separated, "separated row"));
  if (model.rows_singleton > 0) parts.push_back(counted(model.rows_singleton, "singleton"));
  return parts.empty() ? "" : fmt::format("the fit leaves out {}", fmt::join(parts, " and "));
}

Figures ranking_figures(const trainer::Diagnostics& diagnostics) {
  if (!std::isnan(diagnostics.auc)) return {{ratio(diagnostics.auc), "AUC"}};
  return std::isnan(diagnostics.gini) ? Figures() : Figures{{ratio(diagnostics.gini), "Gini"}};
}

Figures fit_figures(const trainer::Model& model, int64_t target) {
  Figures figures;
  const auto add = [&](double value, int digits, const char* label) {
    if (!std::isnan(value)) figures.emplace_back(number_text(value, digits), label);
  };
  if (target < std::ssize(model.deviance)) add(model.deviance[target], 8, "deviance");
  if (target < std::ssize(model.null_deviance))
    add(model.null_deviance[target], 8, "null deviance");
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
  if (model.spikes) return unit_table(model, *model.spikes) + coupling_summary(model);
  const bool has_errors = !model.std_errors.empty();
  const int64_t count = std::ssize(model.coef[0]);
  std::vector<int64_t> features = model.plain_features();
  const bool is_cut = std::ssize(features) > (has_errors ? 300 : 60);
  if (is_cut) features.resize(10);
  const int64_t outputs = std::min(std::ssize(model.coef), most_columns_of_outputs);
  std::string text = model.family_label();
  if (has_base_class(model))
    text += fmt::format(", against \"{}\"", printable(model.outputs[0], 40));
  if (const auto levels = trainer::target_levels(model.inputs, 0);
      model.coef.size() == 1 && levels.size() == 2) {
    text += fmt::format(", for \"{}\"", printable(levels[1], 40));
  }
  if (has_errors) text += "; " + errors_line(model);
  text += "\n" + as_line(absorbed_line(model)) + as_line(left_out_line(model));
  if (model.deviance.size() == 1) text += figures_line(model, 0);
  const bool has_rows = !features.empty() || model.effects.empty();
  if (has_rows && !has_errors) text += "\n" + plain_table(model, features, outputs);
  for (int64_t k = has_base_class(model) ? 1 : 0; has_rows && has_errors && k < outputs; ++k) {
    text +=
        model.coef.size() > 1 ? fmt::format("\n{}\n", printable(model.output_label(k), 80)) : "\n";
    if (model.deviance.size() > 1) text += figures_line(model, k);
    text += aligned(coefficient_rows(model, k, features));
  }
  if (const TextTable terms = term_rows(model, 0); !terms.empty()) text += "\n" + aligned(terms);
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
  const bool ranks = result.diagnostics.size() == result.scores.size() &&
                     !ranking_figures(result.diagnostics[0]).empty();
  if (ranks) header.push_back(ranking_figures(result.diagnostics[0])[0].second);
  const auto cells = [&](int64_t k) {
    const trainer::Scores& scores = result.scores[k];
    std::vector row{fmt::format("{:.6g}", scores.mean_deviance), ratio(scores.mcfadden),
                    ratio(scores.cohen)};
    if (has_classes) row.push_back(ratio(result.accuracies[k]));
    if (ranks)
      row.push_back(ratio(std::isnan(result.diagnostics[0].auc) ? result.diagnostics[k].gini
                                                                : result.diagnostics[k].auc));
    return row;
  };
  return output_table(model, std::ssize(result.scores), header, cells) +
         fmt::format("scored on {} of {}\n", format_count(result.rows_scored),
                     counted(result.rows, "row"));
}

}  // namespace glmfeed::report
