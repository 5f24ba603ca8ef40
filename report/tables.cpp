#include "report/tables.hpp"

#include "base/error.hpp"
#include "report/filters.hpp"
#include "report/term_curves.hpp"

namespace glmfeed::report {
namespace {

data::Table table_with(std::initializer_list<const char*> texts,
                       std::initializer_list<const char*> numbers) {
  data::Table table;
  for (const char* name : texts) table.texts.push_back({name});
  for (const char* name : numbers) table.numbers.push_back({name});
  return table;
}

std::string name_at(const trainer::Model& model, int64_t position) {
  return position == 0 ? "(intercept)" : model.feature_label(position - 1);
}

data::Table coefficient_table(const trainer::Model& model) {
  data::Table table = table_with({"output", "feature"}, {"coefficient", "std_error", "statistic",
                                                         "p_value", "lower", "upper"});
  if (has_ratios(model)) table.numbers.push_back({"ratio"});
  if (model.bootstrap && model.spec.has_lasso()) table.numbers.push_back({"chosen"});
  for (size_t k = 0; k < model.coef.size(); ++k) {
    const trainer::Estimates estimates(model, k);
    for (int64_t a = reports_intercept(model) ? 0 : 1; a <= std::ssize(model.coef[k]); ++a) {
      const trainer::Estimate own = a == 0 ? estimates.intercept() : estimates.feature(a - 1);
      table.add_row({name_of_output(model, k), name_at(model, a)},
                    {own.value, own.std_error, own.statistic, own.p_value, own.lower, own.upper,
                     has_ratios(model) ? std::exp(own.value) : own.chosen, own.chosen});
    }
  }
  return table;
}

data::Table term_table(const trainer::Model& model) {
  data::Table table =
      table_with({"output", "term"}, {"features", "edf", "statistic", "test_dof", "p_value"});
  for (size_t k = 0; k < model.terms.size(); ++k) {
    for (const trainer::TermFit& term : model.terms[k]) {
      table.add_row(
          {name_of_output(model, k), term.name},
          {static_cast<double>(term.size), term.edf, term.statistic, term.test_dof, term.p_value});
    }
  }
  return table;
}

data::Table effect_table(const trainer::Model& model) {
  data::Table table = table_with({"output", "term", "level"}, {"effect"});
  const design::Design design = model.term_design();
  for (size_t k = 0; k < model.effects.size(); ++k) {
    table.add_row({name_of_output(model, k), "(intercept)", ""}, {model.intercept[k]});
    auto effect = model.effects[k].begin();
    for (size_t t = 0; t < design.terms().size(); ++t) {
      if (!design.terms()[t].is_absorbed) continue;
      for (const std::string& level : model.level_labels(t))
        table.add_row({name_of_output(model, k), design.terms()[t].name, level}, {*effect++});
    }
  }
  table.texts[2].is_verbatim = true;  // Levels are keys to join by.
  return table;
}

data::Table covariance_table(const trainer::Model& model) {
  data::Table table = table_with({"output", "feature", "other"}, {"covariance"});
  for (size_t k = 0; k < model.coef.size(); ++k) {
    for (const auto& [start, size] : model.covariance.blocks) {
      const int64_t first = std::max<int64_t>(start, reports_intercept(model) ? 0 : 1);
      for (int64_t a = first; a < start + size; ++a) {
        for (int64_t b = first; b < start + size; ++b)
          table.add_row({name_of_output(model, k), name_at(model, a), name_at(model, b)},
                        {model.covariance.at(k, a, b)});
      }
    }
  }
  return table;
}

data::Table curve_table(const trainer::Model& model) {
  data::Table table =
      table_with({"output", "term", "level"}, {"x", "y", "effect", "lower", "upper"});
  const design::Design design = model.formula ? model.term_design() : design::Design();
  for (size_t t = 0; t < design.row_terms().size(); ++t) {
    const design::Term& term = design.row_terms()[t];
    if (!is_drawn_as_curve(term)) continue;
    const std::vector<std::string> labels = cell_labels(model, design, t);
    for (size_t i = 0; i < model.coef.size() * labels.size(); ++i) {
      const size_t k = i / labels.size();
      const size_t cell = i % labels.size();
      for (const auto [x, y, effect, margin] :
           curve_points(model, term, k, static_cast<int64_t>(cell)))
        table.add_row({name_of_output(model, k), term.name, labels[cell]},
                      {x, y, effect, effect - margin, effect + margin});
    }
  }
  return table;
}

// A coupling's p-value or q-value, or NaN.
double test_of(const std::vector<std::vector<double>>& values, size_t k, size_t source) {
  return k < values.size() && source < values[k].size() ? values[k][source] : NAN;
}

data::Table filter_table(const trainer::Model& model) {
  data::Table table = table_with(
      {"source", "target"}, {"lag", "weight", "std_error", "lower", "upper", "p_value", "q_value"});
  if (model.std_errors.empty()) table.numbers.resize(2);
  const std::vector<Filter> filters = model.spikes ? filters_of(model) : std::vector<Filter>();
  for (size_t k = 0; k < model.coef.size(); ++k) {
    const double critical = trainer::Estimates(model, k).critical();
    for (size_t n = 0; n < filters.size(); ++n) {
      for (const auto [lag, weight, error] : filters[n].points(model, k)) {
        table.add_row(
            {filters[n].source, model.outputs[k]},
            {lag, weight, error, weight - critical * error, weight + critical * error,
             test_of(model.coupling_p_values, k, n), test_of(model.coupling_q_values, k, n)});
      }
    }
  }
  return table;
}

data::Table coupling_table(const trainer::Model& model) {
  data::Table table =
      table_with({"source", "target"}, {"peak_lag", "peak_weight", "p_value", "q_value"});
  const std::vector<Filter> filters = model.spikes ? filters_of(model) : std::vector<Filter>();
  for (size_t k = 0; k < model.coef.size() && model.spikes; ++k) {
    for (size_t n = 0; n < model.spikes->units.size(); ++n) {
      const FilterPoint peak = peak_of(filters[n].points(model, k));
      table.add_row({filters[n].source, model.outputs[k]},
                    {peak.lag, peak.weight, test_of(model.coupling_p_values, k, n),
                     test_of(model.coupling_q_values, k, n)});
    }
  }
  return table;
}

// The table, and the hint to give if it has no rows.
std::pair<data::Table, std::string_view> table_and_hint(const trainer::Model& model,
                                                        TableKind kind) {
  switch (kind) {
    case TableKind::terms:
      return {term_table(model), "only a table or a formula has them"};
    case TableKind::effects:
      return {model.effects.empty() ? data::Table() : effect_table(model),
              "they follow | in a [[formula]]"};
    case TableKind::covariance:
      return {covariance_table(model),
              "it needs [[std_errors]], and at most about 2,000 coefficients"};
    case TableKind::curves:
      return {curve_table(model), "they come from s, te, bs or poly in a [[formula]]"};
    case TableKind::diagnostics:
      return {diagnostics_table(model, model.diagnostics), "fit it with [[diagnostics]]"};
    case TableKind::filters:
      return {filter_table(model), model.spikes ? "its tuning curves are the table of curves"
                                                : "only a model of [[spikes]] has them"};
    case TableKind::couplings:
      return {coupling_table(model), "only [[spikes]] with a [[history]] have them"};
    case TableKind::coefficients:
      break;
  }
  return {coefficient_table(model), "all its terms are absorbed"};
}

}  // namespace

data::Table diagnostics_table(const trainer::Model& model,
                              const std::vector<trainer::Diagnostics>& diagnostics) {
  data::Table table =
      table_with({"output", "by", "level"}, {"value", "weight", "exposure", "actual", "expected",
                                             "actual_rate", "expected_rate", "lower", "upper"});
  for (size_t k = 0; k < diagnostics.size(); ++k) {
    const auto add = [&](const std::string& name, const trainer::Breakdown& breakdown) {
      for (const trainer::Bin& bin : breakdown.bins) {
        table.add_row({name_of_output(model, k), name, bin.label},
                      {breakdown.levels > 0 ? NAN : bin.value, bin.weight, bin.exposure, bin.actual,
                       bin.expected, bin.actual_rate(), bin.expected_rate(),
                       bin.actual_rate() - bin.margin(), bin.actual_rate() + bin.margin()});
      }
    };
    for (const trainer::Breakdown& input : diagnostics[k].inputs) add(input.name, input);
    add("(decile)", diagnostics[k].deciles);
    add("(fiftieth)", diagnostics[k].residuals);
  }
  return table;
}

data::Table table_of(const trainer::Model& model, TableKind kind) {
  auto [table, hint] = table_and_hint(model, kind);
  if (table.rows() == 0) throw input_error("the model has no {}; {}", name_of(kind), hint);
  return std::move(table);
}

}  // namespace glmfeed::report
