// Lists the fields in the order of the file. Only those that predictions use are required.
#include "trainer/model/model_file.hpp"

#include <numeric>

#include "base/whole_file.hpp"
#include "trainer/model/json_file.hpp"
#include "trainer/model/targets.hpp"

namespace glmfeed::trainer {
namespace {

void list_likelihood(JsonFields field, Likelihood& likelihood) {
  auto& [family, link, shape] = likelihood;
  field("family", family);
  field("link", link);
  field.require(takes_link(family, link), "its family does not take its link");
  family == Family::tweedie ? field("power", shape) : field.derived("power", nullptr);
  field.require(family != Family::tweedie || is_tweedie_power(shape), "its power is out of range");
  family == Family::negative_binomial ? field("theta", shape) : field.derived("theta", nullptr);
  field.require(family != Family::negative_binomial || shape > 0, "its theta is not above 0");
}

void list_input(JsonFields field, data::Input& input) {
  field("name", input.name);
  field("role", input.role);
  field("kind", input.kind);
  field.omittable("decimal_comma", input.decimal_comma);
  field.omittable("levels", input.levels);
  field.omittable("fill", input.fill);
  field.omittable("marks_missing", input.marks_missing);
  field.omittable("pools_others", input.pools_others);
  field.omittable("covariate", input.is_covariate);
  field.require(input.has_valid_fill() && !input.is_open() &&
                    (input.is_coded() || input.pools_others) != input.levels.empty() &&
                    (input.role <= data::Role::target || !input.is_coded()),
                "an input's levels do not fit its kind");
}

void list_curve(JsonFields field, data::CurveSpec& curve) {
  for (const auto& [key, values] : {std::pair("recurrence", &curve.recurrence),
                                    {"knots", &curve.knots},
                                    {"functions", &curve.functions},
                                    {"means", &curve.means}}) {
    field.omittable(key, *values);
  }
  field.omittable("cyclic", curve.is_cyclic);
}

void list_term(JsonFields field, TermFit& term) {
  field("name", term.name);
  std::vector<int64_t> features(term.size);
  std::iota(features.begin(), features.end(), term.first);
  field("features", features);
  term.size = std::ssize(features);
  term.first = features.empty() ? 0 : features[0];
  field.figure("edf", term.edf);
  field.omittable("penalties", term.penalties);
  if (!field.includes("p_value", !std::isnan(term.test_dof)))
    return field.derived("p_value", nullptr);
  field.figure("statistic", term.statistic);
  field.figure("test_dof", term.test_dof);
  field.figure("p_value", term.p_value);
}

// An open end is null.
void list_feature_penalties(JsonFields field, Model& model) {
  field.optional("standardize", model.is_standardized);
  field.nullable("penalty_factor", model.penalty_factors, [](JsonFields own, PenaltyFactor& given) {
    own("name", given.name);
    own("factor", given.factor);
  });
  field.nullable("bounds", model.bounds, [](JsonFields own, Bounds& given) {
    own("name", given.name);
    own.optional("low", given.low);
    own.optional("high", given.high);
  });
}

void list_formula(JsonFields field, Model& model) {
  const auto is_filled = [](const data::Input& input) { return input.fill.has_value(); };
  data::FormulaSpec formula = model.formula.value_or(data::FormulaSpec());
  field.nullable("formula", formula.text);
  field.optional("imputes", formula.imputes);
  field.require(formula.imputes || std::ranges::none_of(model.inputs, is_filled),
                "an input has a fill, but the model does not impute");
  if (formula.text.empty() && !formula.imputes) return;
  field.optional("dot_columns", formula.dot);
  field.optional("curves", formula.curves, list_curve);
  field.omittable("cells", formula.cells);
  formula.allows_intercept = model.spec.intercept;
  model.formula = std::move(formula);
}

// An unused basis writes nothing.
void list_basis(JsonFields field, data::Basis& basis, data::Nanoseconds bin) {
  if (!field.is_reading && basis.lags == 0) return;
  field.derived("history", data::seconds_of(basis.lags * bin));
  field.optional("basis", basis.name);
  Json rows;
  for (int64_t lag = 1; lag <= basis.lags; ++lag)
    rows.push_back(std::vector(basis.at_lag(lag), basis.at_lag(lag) + basis.functions));
  field.custom("basis_values", rows, [&](const Json& lag) {
    const auto row = lag.get<std::vector<double>>();
    if (basis.lags++ == 0) basis.functions = std::ssize(row);
    field.require(std::ssize(row) == basis.functions, "a basis is no matrix");
    basis.values.insert(basis.values.end(), row.begin(), row.end());
  });
  if (field.is_reading) basis.check();
}

void list_spikes(JsonFields field, data::SpikeOptions& spikes) {
  double bin = data::seconds_of(spikes.bin_ns);
  field("bin", bin);
  field.require(bin >= 1e-9 && bin <= data::max_seconds / data::max_lags,
                "the bin is out of range");
  if (field.is_reading) spikes.bin_ns = data::nanoseconds_of(bin);
  field("units", spikes.units);
  field.nullable("intervals", spikes.intervals);
  field.nullable("sample_rate", spikes.sample_rate);
  field("resampling", spikes.resampling);
  field.omittable("covariate_lag_zero", spikes.has_lag_zero);
  field("covariates", spikes.covariate_bases, [&](JsonFields own, data::Covariate& covariate) {
    own("name", covariate.name);
    list_basis(own, covariate.basis, spikes.bin_ns);
  });
  list_basis(field, spikes.basis, spikes.bin_ns);
}

// A target with two levels has their names for labels.
void list_labels(JsonFields field, Model& model) {
  Json labels;
  for (const Coding& coding : model.labels) {
    const auto levels = target_levels(model.inputs, static_cast<int64_t>(labels.size()));
    labels.push_back(levels.size() == 2 ? Json::array({levels[0], levels[1]})
                                        : Json::array({coding.low, coding.high}));
  }
  field.custom("labels", labels, [&](const Json& pair) {
    const Coding coding = pair.at(0).is_string() ? Coding{} : Coding{pair.at(0), pair.at(1)};
    field.require(coding.low < coding.high, "its labels are out of order");
    model.labels.push_back(coding);
  });
}

void list_pseudo_r2(JsonFields field, Model& model) {
  field.allow_nan({"mcfadden", "cohen"});
  field.resize_as("mcfadden", model.scores, {NAN, NAN});
  if (model.scores.empty()) return;
  field.column("mcfadden", model.scores, &Scores::mcfadden);
  field.column("cohen", model.scores, &Scores::cohen);
}

// For each output, the features that it may not use.
void list_mask(JsonFields field, Model& model) {
  Json masked;
  for (const std::vector<bool>& allowed : model.allowed) {
    masked.push_back(Json::array());
    for (size_t j = 0; j < allowed.size(); ++j) {
      if (!allowed[j]) masked.back().push_back(j);
    }
  }
  field.custom("masked", masked, [&](const Json& features) {
    std::vector<bool>& allowed =
        model.allowed.emplace_back(model.coef.empty() ? 0 : model.coef[0].size(), true);
    for (const int64_t feature : JsonFields::read<std::vector<int64_t>>("masked", features)) {
      field.require(feature >= 0 && feature < std::ssize(allowed), "a masked feature is unknown");
      allowed[feature] = false;
    }
  });
}

void list_pass(JsonFields field, PassRecord& pass) {
  field.optional("objective", pass.objective);
  field.optional("seconds", pass.seconds);
  field.optional("rows_per_s", pass.rows_per_second);
  double gigabits = 8e-9 * pass.bytes_per_second;
  field.optional("gbit_per_s", gigabits);
  pass.bytes_per_second = gigabits / 8e-9;
  if (!field.includes("validation_loss", pass.scores.has_value())) return;
  PassScores& scores = pass.scores ? *pass.scores : pass.scores.emplace();
  field.figure("loss", scores.loss);
  field.figure("error", scores.error);
  field.figure("validation_loss", scores.validation_loss);
  field.figure("validation_error", scores.validation_error);
  field.figure("step_share", scores.step_share);
}

void list_point(JsonFields field, TracePoint& point) {
  field.optional("pass", point.pass);
  field.optional("iteration", point.iteration);
  field.optional("seconds", point.seconds);
  field.optional("objective", point.objective);
  field.optional("loss", point.loss);
}

void list_sgd_settings(JsonFields field, SgdTrace& sgd) {
  field.optional("minibatch", sgd.minibatch);
  field.optional("step", sgd.step);
  field.optional("momentum", sgd.momentum);
  field.optional("schedule", sgd.schedule.decay);
  field.optional("shift", sgd.schedule.shift);
  field.optional("iterations", sgd.iterations);
  field.optional("began_seconds", sgd.began);
}

void list_sgd_trace(JsonFields field, SgdTrace& sgd) {
  field.optional("stochastic", sgd, list_sgd_settings);
  field.optional("best_pass", sgd.best_pass);
  field.optional("target", sgd.target, list_point);
  field.optional("trace", sgd.trace, list_point);
}

void check_design(JsonFields field, const Model& model) {
  const design::Design design = model.term_design();
  const std::vector<std::string> names = design.names();  // A history's are not among them.
  field.require(design.reported_features == std::ssize(model.features) &&
                    std::equal(names.rbegin(), names.rend(), model.features.rbegin()),
                "the inputs do not make its features");
  field.require(model.effects.size() == (design.absorbs() ? model.coef.size() : 0) &&
                    std::ranges::all_of(model.effects,
                                        [&](const std::vector<double>& own) {
                                          return std::ssize(own) ==
                                                 design.features - design.reported_features;
                                        }),
                "the effects do not match the absorbed levels");
  for (size_t t = 0; const std::vector<double>& weights : model.level_weights) {
    field.require(t < design.row_terms().size() &&
                      (weights.empty() || std::ssize(weights) == design.row_terms()[t].levels),
                  "the weights of the levels do not match the terms");
    ++t;
  }
}

// By their names, if the features have any.
void list_aliased(JsonFields field, Model& model) {
  const std::vector<std::string>& names = model.features;
  Json written = names.empty() ? Json::binary(long_list_text(model.aliased)) : Json::array();
  for (size_t i = 0; i < model.aliased.size() && !names.empty(); ++i)
    written.push_back(names[model.aliased[i]]);
  const int64_t width = model.coef.empty() ? 0 : std::ssize(model.coef[0]);
  field.custom("aliased", std::move(written), [&](const Json& item) {
    const int64_t first = model.aliased.empty() ? 0 : model.aliased.back() + 1;  // They rise.
    const int64_t j = item.is_string()
                          ? std::find(names.begin() + std::min(first, std::ssize(names)),
                                      names.end(), item.get<std::string>()) -
                                names.begin()
                          : JsonFields::read<int64_t>("aliased", item);
    field.require(j >= first && j < width, "they are not features in order");
    model.aliased.push_back(j);
  });
}

// Checks that the fields which have been read agree with each other.
void check_model(JsonFields field, const Model& model) {
  const size_t outputs = model.coef.size();
  const auto matches = [](const auto& list, size_t size) {
    return list.empty() || list.size() == size;
  };
  if (model.has_terms()) {
    check_design(field, model);
  } else {
    field.require(model.effects.empty() && model.level_weights.empty(),
                  "it has levels, but no inputs");
  }
  field.require(outputs > 0 && model.intercept.size() == outputs &&
                    matches(model.outputs, outputs) && matches(model.labels, outputs),
                "coef, intercept, outputs and labels differ in length");
  const size_t width = model.coef[0].size();
  const auto has_width = [&](const std::vector<double>& row) { return row.size() == width; };
  field.require(std::ranges::all_of(model.coef, has_width) && matches(model.features, width),
                "the rows of coef and the features differ in length");
  if (const auto& spikes = model.spikes) {
    size_t features = spikes->units.size() * spikes->basis.functions;
    for (const data::Covariate& covariate : spikes->covariate_bases)
      features += covariate.features();
    field.require((spikes->basis.lags == 0) == spikes->units.empty() && width > 0 &&
                      (model.formula ? model.features.size() : features) == width &&
                      !model.outputs.empty(),
                  "the units and bases do not match the coefficients");
  }
  const auto is_within = [&](const TermFit& term) {
    return term.first >= 0 && term.first <= std::ssize(model.coef[0]) - term.size;
  };
  field.require(matches(model.terms, outputs) &&
                    std::ranges::all_of(model.terms,
                                        [&](const auto& own) {
                                          return own.size() == model.terms[0].size() &&
                                                 std::ranges::all_of(own, is_within);
                                        }),
                "terms and coef differ in shape");
  field.require(matches(model.allowed, outputs), "masked and coef differ in length");
  const std::vector<double> classes = model.classes();
  field.require(!model.is_multinomial() ||
                    (classes.size() == outputs && !model.spikes &&
                     std::ranges::adjacent_find(classes, std::greater_equal{}) == classes.end()),
                "its outputs are not classes in order");
  field.require(!model.spikes || model.spec.likelihood.family == Family::poisson,
                "its spikes are not poisson");
  field.require(std::ranges::all_of(model.std_errors, has_width) &&
                    model.std_errors.size() == model.intercept_std_errors.size() &&
                    matches(model.std_errors, outputs),
                "std_errors and coef differ in shape");
  field.require(matches(model.penalties, outputs), "output_alphas and coef differ in length");
}

void list_model(JsonFields field, Model& model) {
  const bool has_new_design =
      model.spikes && (model.spikes->has_lag_zero || model.spikes->units.empty());
  int version =
      model.na_values.empty() && !model.formula && !has_new_design ? 1 : model_format_version;
  field.format_version(version, model_format_version);
  list_likelihood(field, model.spec.likelihood);
  field.optional("theta_estimated", model.is_theta_estimated);
  field.optional("alpha", model.spec.alpha);
  field.optional("l1_ratio", model.spec.l1_ratio);
  field.optional("group_lasso", model.spec.group_lasso);
  list_feature_penalties(field, model);
  field.optional("fit_intercept", model.spec.intercept);
  field.optional("solver", model.solver);
  field.optional("converged", model.converged);
  field.optional("stop_reason", model.stop_reason);
  field.optional("objective", model.objective);
  field.derived("passes", model.passes());
  field.optional("rows", model.rows);
  field.optional("rows_dropped", model.rows_dropped);
  field.optional("rows_separated", model.rows_separated);
  field.optional("rows_singleton", model.rows_singleton);
  field.optional("rows_weightless", model.rows_weightless);
  field.nullable("inputs", model.inputs, list_input);
  field.optional("keep_all_levels", model.keep_all_levels);
  list_formula(field, model);
  field.nullable("na_values", model.na_values);
  field.optional("spikes", model.spikes, list_spikes);
  field.nullable("features", model.features);
  field.nullable("outputs", model.outputs);
  list_labels(field, model);
  field.optional("proportions", model.has_proportions);
  field.optional("pseudo_r2", model, list_pseudo_r2);
  field("intercept", model.intercept);
  field.matrix("coef", model.coef);
  field.allow_nan({"intercept_std_errors", "std_errors", "deviance", "dispersion", "pearson_chi2",
                   "log_likelihood", "aic", "mean_counts"});
  field.nullable("intercept_std_errors", model.intercept_std_errors);
  model.std_errors.empty() ? field.nullable("std_errors", model.std_errors)
                           : field.matrix("std_errors", model.std_errors);
  field.optional("robust", model.is_robust);
  field.optional("deviance", model.deviance);
  field.resize_as("aic", model.statistics);
  field.column("dispersion", model.statistics, &FitStatistics::dispersion);
  field.column("pearson_chi2", model.statistics, &FitStatistics::pearson);
  field.column("log_likelihood", model.statistics, &FitStatistics::log_likelihood);
  field.column("aic", model.statistics, &FitStatistics::aic);
  field.column("residual_dof", model.statistics, &FitStatistics::residual_dof);
  field.nullable("terms", model.terms, list_term);
  list_mask(field, model);
  list_aliased(field, model);
  field.optional("history", model.history, list_pass);
  if (field.includes("mean_counts", model.spikes.has_value()))
    field.column("mean_counts", model.scores, &Scores::mean);
  if (field.includes("trace", model.sgd_trace.has_value()))
    list_sgd_trace(field, model.sgd_trace ? *model.sgd_trace : model.sgd_trace.emplace());
  field.resize_as("output_alphas", model.penalties);
  if (!model.penalties.empty()) {
    field.column("output_alphas", model.penalties, &PenaltySpec::alpha);
    field.column("output_l1_ratios", model.penalties, &PenaltySpec::l1_ratio);
  }
  if (field.includes("search", model.search.has_value()))
    list_search(field, model.search ? *model.search : model.search.emplace());
  list_findings(field, model);
  if (field.is_reading) check_model(field, model);
}

}  // namespace

std::string to_json(const Model& model) { return write_json(model, list_model); }

Model parse_model(std::string_view json, const std::string& path) {
  return read_json(json, path, "model", Model{.converged = true}, list_model);
}

Model load_model(const std::string& path) { return parse_model(read_whole_file(path), path); }

}  // namespace glmfeed::trainer
