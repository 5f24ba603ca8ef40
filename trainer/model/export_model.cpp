// A model in the forms that other tools read.
#include "trainer/model/model_file.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "design/bound_formula.hpp"
#include "trainer/model/csv_text.hpp"
#include "trainer/model/npz.hpp"

namespace glmfeed::trainer {
namespace {

// nemos flattens its nested settings into names such as these.
std::string item(std::string_view name) { return fmt::format("item::strkey:{}", name); }
std::string item(std::string_view parent, std::string_view name) {
  return fmt::format("dict::strkey:{}::{}", parent, item(name));
}

void add_likelihood(Likelihood likelihood, Npz& npz) {
  npz.add_text(item("observation_model", "class"),
               fmt::format("nemos.observation_models.{}Observations",
                           likelihood.family == Family::poisson ? "Poisson" : "Bernoulli"));
  npz.add_text(item("inverse_link_function"), likelihood.link == Link::log ? "jax.numpy.exp"
                                              : likelihood.link == Link::logit
                                                  ? "jax.scipy.special.expit"
                                                  : "jax.nn.softplus");
}

void add_penalty(const ModelSpec& spec, Npz& npz) {
  const std::string_view name = spec.alpha == 0     ? "UnRegularized"
                                : spec.lasso() == 0 ? "Ridge"
                                : spec.group_lasso  ? "GroupLasso"
                                : spec.ridge() == 0 ? "Lasso"
                                                    : "ElasticNet";
  npz.add_text(item("regularizer", "class"), fmt::format("nemos.regularizer.{}", name));
  npz.add_text(item("solver_name"), spec.lasso() == 0 ? "LBFGS" : "ProximalGradient");
  if (name == "ElasticNet") {
    npz.add("tuple::strkey:regularizer_strength::item::0", spec.alpha);
    npz.add("tuple::strkey:regularizer_strength::item::1", spec.l1_ratio);
  } else {
    npz.add(item("regularizer_strength"), spec.alpha == 0 ? NAN : spec.alpha);  // NaN is None.
  }
}

template <class Rows>
void add_transposed(const std::string& name, const Rows& rows, Npz& npz) {
  std::vector<double> values;
  for (size_t j = 0; j < rows[0].size(); ++j) {
    for (const auto& row : rows) values.push_back(row[j]);
  }
  npz.add(name, values, {std::ssize(rows[0]), std::ssize(rows)});
}

// The linear effect of a unit or a covariate, whose features start at `first`.
struct Filter {
  // By the lag in bins.
  [[nodiscard]] std::map<int64_t, double> weights(const std::vector<double>& coef) const {
    std::map<int64_t, double> all;
    if (present) all[0] = coef[*present];
    for (int64_t lag = 1; basis != nullptr && lag <= basis->lags; ++lag) {
      all[lag - 1 + first_lag] += std::inner_product(
          basis->at_lag(lag), basis->at_lag(lag) + basis->functions, &coef[first], 0.0);
    }
    return all;
  }

  std::string source;
  const data::Basis* basis = nullptr;
  int64_t first = 0;
  int64_t first_lag = 1;
  std::optional<int64_t> present;  // The feature that is a covariate's value in the row's own bin.
};

std::vector<Filter> filters_of(const Model& model) {
  const data::SpikeOptions& spikes = model.spikes.value();
  std::vector<Filter> all;
  for (const std::string& unit : spikes.units)
    all.push_back({unit, &spikes.basis, std::ssize(all) * spikes.basis.functions});
  const auto units = std::ssize(all);
  for (const auto& [first, covariate] : model.covariate_filters()) {
    Filter& own = all.emplace_back(
        Filter{covariate->name, &covariate->basis, first, spikes.covariate_delay(1)});
    if (covariate->basis.lags == 0) own.present = first;
  }
  if (!model.formula) return all;
  const design::Design design = model.term_design();
  for (const design::Term& term : design.terms()) {
    const data::Input* input = nullptr;
    for (const data::Input& own : model.inputs) {
      if (folded(own.name) == folded(term.name)) input = &own;
    }
    if (input == nullptr || term.kind != design::TermKind::numbers ||
        !design::reads_column(*model.formula, input->name))
      continue;
    const auto found =
        std::ranges::find(all.begin() + units, all.end(), input->name, &Filter::source);
    (found != all.end() ? *found : all.emplace_back(Filter{input->name})).present = term.first;
  }
  return all;
}

}  // namespace

void export_for_nemos(const Model& model, AtomicFile& out) {
  const Likelihood likelihood = model.spec.likelihood;
  if (likelihood.family == Family::gaussian || !RowRule{likelihood}.is_plain()) {
    throw input_error(
        "only poisson models with the log or softplus link and logistic models can be exported for "
        "nemos");
  }
  if (std::ranges::any_of(
          model.inputs, [](const data::Input& input) { return input.role > data::Role::weight; })) {
    throw input_error("nemos has no offsets, so this model cannot be exported for it");
  }
  if (model.formula)
    throw input_error(
        "nemos has no formulas or imputation, so this model cannot be exported for it");
  if (model.is_standardized || !model.penalty_factors.empty() || !model.bounds.empty())
    throw input_error(
        "nemos penalizes all features alike, so this model cannot be exported for it");
  Npz npz;
  npz.add_text(item("model_class"), "nemos.glm.glm.PopulationGLM");
  npz.add_text(item("save_metadata", "glmfeed"), GLMFEED_VERSION);
  add_likelihood(model.spec.likelihood, npz);
  add_penalty(model.spec, npz);
  model.allowed.empty() ? npz.add(item("feature_mask"), NAN)
                        : add_transposed(item("feature_mask"), model.allowed, npz);
  add_transposed(item("coef_"), model.coef, npz);
  const std::vector<int64_t> shape{std::ssize(model.coef)};
  npz.add(item("intercept_"), model.intercept, shape);
  npz.add(item("scale_"), std::vector<double>(shape[0], 1), shape);
  std::vector<double> freedom;
  for (const std::vector<double>& row : model.coef) {
    const int64_t zeros = model.spec.lasso() > 0 ? std::ranges::count(row, 0.0) : 0;
    freedom.push_back(static_cast<double>(model.rows - 1 - (std::ssize(row) - zeros)));
  }
  npz.add(item("dof_resid_"), freedom, shape);
  npz.add(item("aux_"), NAN);
  out.write(npz.finish());
}

void export_filters(const Model& model, AtomicFile& out) {
  if (!model.spikes) throw input_error("only a model of [[spikes]] has filters to export as CSV");
  const std::vector<Filter> filters = filters_of(model);
  if (filters.empty()) {
    throw input_error(
        "the model has no filters; for its tuning curves, predict a table of the covariates");
  }
  out.write("source,target,lag,weight\n");
  for (size_t k = 0; k < model.coef.size(); ++k) {
    for (const Filter& filter : filters) {
      std::string text;
      for (const auto& [lag, weight] : filter.weights(model.coef[k])) {
        text += fmt::format("{},{},{},{}\n", csv_text(filter.source), csv_text(model.outputs[k]),
                            data::seconds_of(lag * model.spikes->bin_ns), weight);
      }
      out.write(text);
    }
  }
}

}  // namespace glmfeed::trainer
