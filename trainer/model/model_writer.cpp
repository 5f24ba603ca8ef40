// Writes the model file.
#include <cmath>

#include "base/error.hpp"
#include "trainer/model/json_file.hpp"
#include "trainer/model/model_file.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {
namespace {

Json names_to_json(const std::vector<std::string>& names) {
  return names.empty() ? Json() : Json(names);
}

// An unused basis leaves the object as it is.
Json with_basis(Json object, const data::Basis& basis, data::Nanoseconds bin) {
  if (basis.lags == 0) return object;
  object["history"] = data::seconds_of(basis.lags * bin);
  object["basis"] = basis.name;
  for (int64_t lag = 1; lag <= basis.lags; ++lag) {
    object["basis_values"].push_back(
        std::vector(basis.at_lag(lag), basis.at_lag(lag) + basis.functions));
  }
  return object;
}

Json spikes_to_json(const data::SpikeOptions& spikes) {
  Json object{{"bin", data::seconds_of(spikes.bin_ns)},
              {"units", spikes.units},
              {"intervals", spikes.intervals.empty() ? Json() : Json(spikes.intervals)},
              {"sample_rate", spikes.sample_rate > 0 ? Json(spikes.sample_rate) : Json()},
              {"resampling", name_of(spikes.resampling)},
              {"covariates", Json::array()}};
  for (const data::Covariate& covariate : spikes.covariate_bases) {
    object["covariates"].push_back(
        with_basis({{"name", covariate.name}}, covariate.basis, spikes.bin_ns));
  }
  return with_basis(std::move(object), spikes.basis, spikes.bin_ns);
}

Json inputs_to_json(const std::vector<data::Input>& inputs) {
  Json list;
  for (const data::Input& input : inputs) {
    Json& object = list.emplace_back(
        Json{{"name", input.name}, {"role", name_of(input.role)}, {"kind", name_of(input.kind)}});
    if (input.decimal_comma) object["decimal_comma"] = true;
    if (input.is_coded()) object["levels"] = input.levels;
  }
  return list;
}

Json labels_to_json(const Model& model) {
  Json labels;
  for (const Coding& coding : model.labels) {
    const auto levels = target_levels(model.inputs, static_cast<int64_t>(labels.size()));
    labels.push_back(levels.size() == 2 ? Json::array({levels[0], levels[1]})
                                        : Json::array({coding.low, coding.high}));
  }
  return labels;
}

template <class Member>
Json each_statistic(const Model& model, Member member) {
  Json list;
  for (const FitStatistics& statistics : model.statistics) list.push_back(statistics.*member);
  return list;
}

Json point_to_json(const TracePoint& point) {
  return {{"pass", point.pass},
          {"iteration", point.iteration},
          {"seconds", point.seconds},
          {"objective", point.objective},
          {"loss", point.loss}};
}

Json history_to_json(const std::vector<PassRecord>& history) {
  Json list = Json::array();
  for (const PassRecord& pass : history) {
    list.push_back({{"objective", pass.objective},
                    {"seconds", pass.seconds},
                    {"rows_per_s", pass.rows_per_second},
                    {"gbit_per_s", 8e-9 * pass.bytes_per_second}});
    if (!pass.scores) continue;
    list.back().update({{"loss", pass.scores->loss},
                        {"error", pass.scores->error},
                        {"validation_loss", pass.scores->validation_loss},
                        {"validation_error", pass.scores->validation_error},
                        {"step_share", pass.scores->step_share}});
  }
  return list;
}

void add_sgd_trace(const SgdTrace& sgd_trace, Json& fields) {
  fields["stochastic"] = {
      {"minibatch", sgd_trace.minibatch},  {"step", sgd_trace.step},
      {"momentum", sgd_trace.momentum},    {"schedule", name_of(sgd_trace.schedule.decay)},
      {"shift", sgd_trace.schedule.shift}, {"iterations", sgd_trace.iterations},
      {"began_seconds", sgd_trace.began}};
  fields["best_pass"] = sgd_trace.best_pass ? Json(*sgd_trace.best_pass) : Json();
  fields["target"] = sgd_trace.target ? point_to_json(*sgd_trace.target) : Json();
  Json& trace = fields["trace"] = Json::array();
  for (const TracePoint& point : sgd_trace.trace) trace.push_back(point_to_json(point));
}

}  // namespace

std::string to_json(const Model& model) {
  const Likelihood likelihood = model.spec.likelihood;
  const auto shape_of = [&](Family family) {
    return likelihood.family == family ? Json(likelihood.shape) : Json();
  };
  const bool has_errors = !model.std_errors.empty();
  Json aliased = Json::array();
  for (const int64_t feature : model.aliased) {
    aliased.push_back(model.features.empty() ? Json(feature) : Json(model.features[feature]));
  }
  Json pseudo_r2;
  Json mean_counts;
  for (const Scores& scores : model.scores) {
    mean_counts.push_back(scores.mean);
    pseudo_r2["mcfadden"].push_back(scores.mcfadden);
    pseudo_r2["cohen"].push_back(scores.cohen);
  }
  Json masked;
  for (const std::vector<bool>& allowed : model.allowed) {
    masked.push_back(Json::array());
    for (size_t j = 0; j < allowed.size(); ++j) {
      if (!allowed[j]) masked.back().push_back(j);
    }
  }
  Json fields{{"format_version", model.na_values.empty() ? 1 : model_format_version},
              {"family", name_of(model.spec.likelihood.family)},
              {"link", name_of(model.spec.likelihood.link)},
              {"power", shape_of(Family::tweedie)},
              {"theta", shape_of(Family::negative_binomial)},
              {"theta_estimated", model.is_theta_estimated},
              {"alpha", model.spec.alpha},
              {"l1_ratio", model.spec.l1_ratio},
              {"group_lasso", model.spec.group_lasso},
              {"fit_intercept", model.spec.intercept},
              {"solver", model.solver},
              {"converged", model.converged},
              {"stop_reason", model.stop_reason},
              {"objective", model.objective},
              {"passes", model.passes()},
              {"rows", model.rows},
              {"rows_dropped", model.rows_dropped},
              {"rows_weightless", model.rows_weightless},
              {"inputs", inputs_to_json(model.inputs)},
              {"keep_all_levels", model.keep_all_levels},
              {"na_values", names_to_json(model.na_values)},
              {"spikes", model.spikes ? spikes_to_json(*model.spikes) : Json()},
              {"features", names_to_json(model.features)},
              {"outputs", names_to_json(model.outputs)},
              {"labels", labels_to_json(model)},
              {"proportions", model.has_proportions},
              {"pseudo_r2", pseudo_r2},
              {"intercept", model.intercept},
              {"coef", model.coef},
              {"intercept_std_errors", has_errors ? Json(model.intercept_std_errors) : Json()},
              {"std_errors", has_errors ? Json(model.std_errors) : Json()},
              {"robust", model.is_robust},
              {"deviance", model.deviance},
              {"dispersion", each_statistic(model, &FitStatistics::dispersion)},
              {"pearson_chi2", each_statistic(model, &FitStatistics::pearson)},
              {"log_likelihood", each_statistic(model, &FitStatistics::log_likelihood)},
              {"aic", each_statistic(model, &FitStatistics::aic)},
              {"residual_dof", each_statistic(model, &FitStatistics::residual_dof)},
              {"masked", masked},
              {"aliased", aliased},
              {"history", history_to_json(model.history)}};
  if (model.spikes) fields["mean_counts"] = mean_counts;
  if (model.sgd_trace) add_sgd_trace(*model.sgd_trace, fields);
  for (const PenaltySpec& penalty : model.penalties) {
    fields["output_alphas"].push_back(penalty.alpha);
    fields["output_l1_ratios"].push_back(penalty.l1_ratio);
  }
  if (model.search) add_search(*model.search, fields);
  return to_lines(fields);
}

}  // namespace glmfeed::trainer
