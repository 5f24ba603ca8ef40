// Reads the model file, which need hold only what predictions use.
#include <cmath>

#include "base/whole_file.hpp"
#include "trainer/model/json_file.hpp"
#include "trainer/model/model_file.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {
namespace {

data::Basis read_basis(const Json& object) {
  data::Basis basis{read_or<std::string>(object, "basis")};
  for (const auto& lag : read_or<std::vector<std::vector<double>>>(object, "basis_values")) {
    if (basis.lags++ == 0) basis.functions = std::ssize(lag);
    require_of_file(std::ssize(lag) == basis.functions, "a basis is no matrix");
    basis.values.insert(basis.values.end(), lag.begin(), lag.end());
  }
  basis.check();
  return basis;
}

data::SpikeOptions read_spikes(const Json& object, const Model& model) {
  const auto bin = object.at("bin").get<double>();
  require_of_file(bin >= 1e-9 && bin <= data::max_seconds / data::max_lags,
                  "the bin is out of range");
  data::SpikeOptions spikes{.bin_ns = data::nanoseconds_of(bin),
                            .basis = read_basis(object),
                            .intervals = read_or<std::string>(object, "intervals"),
                            .units = object.at("units").get<std::vector<std::string>>(),
                            .sample_rate = read_or(object, "sample_rate", 0.0),
                            .resampling = read_name<data::Resampling>(object, "resampling")};
  int64_t features = std::ssize(spikes.units) * spikes.basis.functions;
  for (const Json& covariate : object.at("covariates")) {
    spikes.covariate_bases.push_back(
        {covariate.at("name").get<std::string>(), read_basis(covariate)});
    features += spikes.covariate_bases.back().features();
  }
  require_of_file(spikes.basis.lags > 0 && features == std::ssize(model.coef[0]) &&
                      !model.outputs.empty() && !spikes.units.empty(),
                  "the units and bases do not match the coefficients");
  return spikes;
}

Likelihood read_likelihood(const Json& object) {
  Likelihood likelihood{read_name<Family>(object, "family"), read_name<Link>(object, "link")};
  require_of_file(takes_link(likelihood.family, likelihood.link),
                  "its family does not take its link");
  if (likelihood.family == Family::tweedie) {
    likelihood.shape = object.at("power").get<double>();
    require_of_file(is_tweedie_power(likelihood.shape), "its power is out of range");
  } else if (likelihood.family == Family::negative_binomial) {
    likelihood.shape = object.at("theta").get<double>();
    require_of_file(likelihood.shape > 0, "its theta is not above 0");
  }
  return likelihood;
}

void read_inputs(const Json& object, Model& model) {
  for (const Json& input : read_or<Json>(object, "inputs")) {
    model.inputs.push_back({input.at("name").get<std::string>(),
                            read_name<data::Role>(input, "role"),
                            read_name<data::InputKind>(input, "kind"),
                            read_or<std::vector<std::string>>(input, "levels"),
                            read_or(input, "decimal_comma", false)});
    const data::Input& added = model.inputs.back();
    require_of_file(!added.is_open() && added.is_coded() != added.levels.empty() &&
                        (added.role <= data::Role::target || !added.is_coded()),
                    "an input's levels do not fit its kind");
  }
  model.keep_all_levels = read_or(object, "keep_all_levels", false);
  model.na_values = read_or<std::vector<std::string>>(object, "na_values");
  model.has_proportions = read_or(object, "proportions", false);
  require_of_file(data::find_input(model.inputs, data::Role::feature) == nullptr ||
                      design::Design(model.inputs, model.keep_all_levels).names() == model.features,
                  "the inputs do not make its features");
  for (const Json& pair : read_or<Json>(object, "labels")) {
    const Coding coding = pair.at(0).is_string()
                              ? Coding{}
                              : Coding{pair.at(0).get<double>(), pair.at(1).get<double>()};
    require_of_file(coding.low < coding.high, "its labels are out of order");
    model.labels.push_back(coding);
  }
}

// What only reports show.
void read_record(const Json& object, Model& model) {
  model.solver = read_or<std::string>(object, "solver");
  model.stop_reason = read_or<std::string>(object, "stop_reason");
  model.objective = read_or(object, "objective", 0.0);
  model.rows_dropped = read_or<int64_t>(object, "rows_dropped");
  model.is_theta_estimated = read_or(object, "theta_estimated", false);
  model.is_robust = read_or(object, "robust", false);
  for (const Json& pass : read_or<Json>(object, "history")) {
    model.history.push_back({read_or(pass, "objective", 0.0), read_or(pass, "seconds", 0.0),
                             read_or(pass, "rows_per_s", 0.0),
                             read_or(pass, "gbit_per_s", 0.0) / 8e-9});
    if (!pass.contains("validation_loss")) continue;
    const auto score = [&](const char* key) { return read_or<double>(pass, key, NAN); };
    model.history.back().scores = {score("loss"), score("error"), score("validation_loss"),
                                   score("validation_error"), score("step_share")};
  }
  if (object.contains("trace")) {
    SgdTrace& sgd_trace = model.sgd_trace.emplace();
    for (const Json& point : read_or<Json>(object, "trace")) {
      sgd_trace.trace.push_back({read_or(point, "pass", 0.0), read_or<int64_t>(point, "iteration"),
                                 read_or(point, "seconds", 0.0), read_or(point, "objective", 0.0),
                                 read_or(point, "loss", 0.0)});
    }
  }
  const auto numbers = [](const Json& from, const std::string& key) {
    return read_numbers(read_or<Json>(from, key));
  };
  model.deviance = numbers(object, "deviance");
  const std::vector<double> aic = numbers(object, "aic");
  for (size_t k = 0; k < aic.size(); ++k) {
    model.statistics.push_back({numbers(object, "dispersion").at(k),
                                numbers(object, "pearson_chi2").at(k),
                                numbers(object, "log_likelihood").at(k), aic[k],
                                object.at("residual_dof").at(k).get<int64_t>()});
  }
  const Json pseudo_r2 = read_or<Json>(object, "pseudo_r2");
  const std::vector<double> cohen = numbers(pseudo_r2, "cohen");
  for (const double mcfadden : numbers(pseudo_r2, "mcfadden")) {
    model.scores.push_back({NAN, NAN, mcfadden, cohen.at(model.scores.size())});
  }
  const std::vector<double> means = numbers(object, "mean_counts");
  for (size_t k = 0; k < std::min(means.size(), model.scores.size()); ++k) {
    model.scores[k].mean = means[k];
  }
  model.intercept_std_errors = numbers(object, "intercept_std_errors");
  for (const Json& row : read_or<Json>(object, "std_errors")) {
    require_of_file(model.std_errors.emplace_back(read_numbers(row)).size() == model.coef[0].size(),
                    "std_errors and coef differ in shape");
  }
  require_of_file(model.std_errors.size() == model.intercept_std_errors.size() &&
                      (model.std_errors.empty() || model.std_errors.size() == model.coef.size()),
                  "std_errors and coef differ in shape");
}

Model read_model(const Json& object) {
  const auto version = object.at("format_version").get<int>();
  if (version > model_format_version) {
    throw input_error("its format, {}, needs a newer glmfeed", version);
  }
  Model model{.spec = {read_likelihood(object), read_or(object, "alpha", 0.0),
                       read_or(object, "fit_intercept", true), read_or(object, "l1_ratio", 0.0),
                       read_or(object, "group_lasso", false)},
              .features = read_or<std::vector<std::string>>(object, "features"),
              .outputs = read_or<std::vector<std::string>>(object, "outputs"),
              .coef = object.at("coef").get<std::vector<std::vector<double>>>(),
              .intercept = object.at("intercept").get<std::vector<double>>(),
              .converged = read_or(object, "converged", true),
              .rows = read_or<int64_t>(object, "rows")};
  read_inputs(object, model);
  const size_t outputs = model.coef.size();
  const auto matches = [](const auto& list, size_t size) {
    return list.empty() || list.size() == size;
  };
  require_of_file(outputs > 0 && model.intercept.size() == outputs &&
                      matches(model.outputs, outputs) && matches(model.labels, outputs),
                  "coef, intercept, outputs and labels differ in length");
  for (const std::vector<double>& row : model.coef) {
    require_of_file(row.size() == model.coef[0].size() && matches(model.features, row.size()),
                    "the rows of coef and the features differ in length");
  }
  if (const Json spikes = read_or<Json>(object, "spikes"); !spikes.is_null()) {
    model.spikes = read_spikes(spikes, model);
  }
  for (const auto& row : read_or<std::vector<std::vector<int64_t>>>(object, "masked")) {
    std::vector<bool>& allowed = model.allowed.emplace_back(model.coef[0].size(), true);
    for (const int64_t feature : row) {
      require_of_file(feature >= 0 && feature < std::ssize(allowed), "a masked feature is unknown");
      allowed[feature] = false;
    }
  }
  require_of_file(matches(model.allowed, outputs), "masked and coef differ in length");
  const std::vector<double> classes = model.classes();
  require_of_file(!model.is_multinomial() ||
                      (classes.size() == outputs && !model.spikes &&
                       std::ranges::adjacent_find(classes, std::greater_equal{}) == classes.end()),
                  "its outputs are not classes in order");
  require_of_file(!model.spikes || model.spec.likelihood.family == Family::poisson,
                  "its spikes are not poisson");
  read_record(object, model);
  for (const double alpha : read_or<std::vector<double>>(object, "output_alphas")) {
    model.penalties.push_back({alpha, object.at("output_l1_ratios").at(model.penalties.size())});
  }
  require_of_file(matches(model.penalties, outputs), "output_alphas and coef differ in length");
  if (object.contains("search")) model.search = read_search(object);
  return model;
}

}  // namespace

Model parse_model(std::string_view json, const std::string& path) {
  return read_json(json, path, "model", read_model);
}

Model load_model(const std::string& path) { return parse_model(read_whole_file(path), path); }

}  // namespace glmfeed::trainer
