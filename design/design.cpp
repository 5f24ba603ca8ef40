#include "design/design.hpp"

#include <algorithm>

#include "design/bound_formula.hpp"

namespace glmfeed::design {
namespace {

// The term for one column of a table, which is a number or a category.
Term column_term(const data::Input& input, bool keep_all_levels) {
  if (!input.is_coded()) return {.size = 1, .feature_names = {input.name}, .name = input.name};
  Term term{.kind = TermKind::category,
            .levels = static_cast<int32_t>(input.levels.size()),
            .name = input.name};
  for (size_t level = keep_all_levels ? 0 : 1; level < input.levels.size(); ++level) {
    term.feature_names.push_back(input.name + "=" + input.levels[level]);
  }
  if (!keep_all_levels && term.levels > 0) term.baseline_name = input.name + "=" + input.levels[0];
  term.size = term.group_size = std::ssize(term.feature_names);
  return term;
}

std::vector<Term> table_terms(const std::vector<data::Input>& inputs, bool keep_all_levels,
                              const std::optional<data::FormulaSpec>& formula = {}) {
  if (formula) return BoundFormula(*formula, inputs, keep_all_levels).terms();
  std::vector<Term> terms;
  for (const data::Input& input : inputs) {
    if (input.role == data::Role::feature) terms.push_back(column_term(input, keep_all_levels));
  }
  return terms;
}

// The history of all sources, and then a term for each covariate, or those of the formula.
std::vector<Term> recording_terms(const data::Manifest& manifest, int64_t sources) {
  std::vector terms{Term::history(manifest.basis, sources)};
  const std::vector<std::vector<std::string>> groups = manifest.design_names();
  for (const std::vector<std::string>& names : std::span(groups).first(sources)) {
    terms[0].feature_names.insert(terms[0].feature_names.end(), names.begin(), names.end());
  }
  if (!manifest.derived_inputs.empty()) {
    std::ranges::move(table_terms(manifest.inputs, manifest.keep_all_levels, manifest.formula),
                      std::back_inserter(terms));
    return terms;
  }
  for (auto names = groups.begin() + sources; const data::Covariate& own : manifest.covariates) {
    terms.push_back({.size = own.features(),
                     .group_size = own.features(),
                     .feature_names = *names++,
                     .name = own.name});
  }
  return terms;
}

std::vector<Term> terms_of(const data::Manifest& manifest) {
  const int position = data::find_tensor(manifest.schema, data::features_name);
  if (position < 0) return {};
  const data::TensorType& x = manifest.schema[position];
  if (manifest.is_recording()) return recording_terms(manifest, x.columns());
  if (!manifest.derived_inputs.empty())
    return table_terms(manifest.inputs, manifest.keep_all_levels, manifest.formula);
  if (data::find_tensor(manifest.schema, data::codes_name) >= 0 || manifest.is_table()) {
    return table_terms(manifest.inputs, manifest.keep_all_levels);
  }
  return {{.kind = x.layout == data::Layout::csr ? TermKind::sparse : TermKind::numbers,
           .size = x.columns(),
           .feature_names = manifest.feature_names}};
}

}  // namespace

Design::Design(std::vector<Term> terms, double stored_per_row) {
  int64_t row_width = 0;
  for (Term& term : terms) {
    row_width += term.width;
    term.first = features;
    features += term.size;
    if (!term.is_absorbed) reported_features = features;
    kinds_ |= bit_of(term.kind);
  }
  values_per_row = static_cast<double>(features);
  if (has(TermKind::history)) {
    layout = data::Layout::events;
    const Term& history = terms[0];
    const auto per_event = static_cast<double>(std::ssize(history.basis.values) -
                                               std::ranges::count(history.basis.values, 0.0));
    // About half of the events are those of targets.
    spikes_per_row = stored_per_row / 2 * static_cast<double>(history.basis.lags);
    values_per_row = std::min(stored_per_row / 2 * per_event, static_cast<double>(history.size)) +
                     static_cast<double>(features - history.size);
  } else if (has(TermKind::sparse)) {
    layout = data::Layout::csr;
    values_per_row = stored_per_row;
  } else if (absorbs() || (expands_table() && features > 8 + 2 * row_width)) {
    // With fewer levels the rows stay dense, since dense kernels are several times faster.
    layout = data::Layout::csr;
    values_per_row = static_cast<double>(row_width);
  }
  terms_ = std::make_shared<std::vector<Term>>(std::move(terms));
}

Design::Design(const std::vector<data::Input>& inputs, bool keep_all_levels,
               const std::optional<data::FormulaSpec>& formula)
    : Design(table_terms(inputs, keep_all_levels, formula)) {}

Design::Design(const data::Manifest& manifest)
    : Design(terms_of(manifest), static_cast<double>(manifest.sparse_values) /
                                     static_cast<double>(std::max<int64_t>(1, manifest.rows()))) {}

Design Design::with_only(std::vector<int32_t> columns) const {
  Term term{.kind = TermKind::sparse, .size = std::ssize(columns)};
  const std::vector<std::string>& names = terms()[0].feature_names;
  for (size_t j = 0; j < columns.size() && !names.empty(); ++j)
    term.feature_names.push_back(names[columns[j]]);
  Design narrow({std::move(term)}, values_per_row);
  narrow.unused_columns_ = features - narrow.features;
  narrow.used_columns_ = std::make_shared<UsedColumns>(std::move(columns));
  return narrow;
}

Design Design::with_curves(const std::vector<data::CurveSpec>& specs) const {
  std::vector<Term> changed(terms().begin(), terms().end());
  auto spec = specs.begin();
  for (Term& term : changed) {
    for (Curve& curve : term.curves) {
      const data::CurveSpec& old = curve.spec();
      if (spec == specs.end() || !Curve::is_valid(*spec) ||
          spec->knots.size() != old.knots.size() || spec->means.size() != old.means.size() ||
          spec->recurrence.size() != old.recurrence.size()) {
        throw run_error("a query's curves do not fit the data");
      }
      curve = Curve(*spec++);
    }
    if (!term.means.empty()) term.means = means_of_products(term.curves);
  }
  Design other = *this;
  other.terms_ = std::make_shared<std::vector<Term>>(std::move(changed));
  other.has_own_curves_ = true;
  return other;
}

std::vector<data::CurveSpec> Design::curves() const {
  std::vector<data::CurveSpec> specs;
  for (const Term& term : terms()) {
    for (const Curve& curve : term.curves) specs.push_back(curve.spec());
  }
  return specs;
}

std::vector<std::string> Design::names() const {
  std::vector<std::string> names;
  for (const Term& term : terms()) {
    names.insert(names.end(), term.feature_names.begin(), term.feature_names.end());
  }
  return names;
}

std::vector<int64_t> Design::group_starts() const {
  std::vector<int64_t> starts;
  if (!is_derived()) return starts;
  for (const Term& term : terms()) {
    for (int64_t j = 0; j < term.size; j += term.group_size) starts.push_back(term.first + j);
  }
  starts.push_back(features);
  return starts;
}

}  // namespace glmfeed::design
