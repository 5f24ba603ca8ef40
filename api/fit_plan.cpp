#include "api/fit_plan.hpp"

#include "api/field_table.hpp"
#include "api/syntax.hpp"

namespace glmfeed::api {
namespace {

using syntax::chosen;
using trainer::Family;
using trainer::Link;
using trainer::Method;

constexpr double usual_power = 1.5;

int64_t usual_passes(const trainer::FitOptions& fit) {
  if (!trainer::is_stochastic(fit.method)) return trainer::FitOptions().max_passes;
  const bool ends_itself =
      fit.method == Method::svrg || fit.stochastic.patience || fit.stochastic.target_loss;
  return ends_itself ? 200 : 20;
}

trainer::Likelihood likelihood_of(const FitSpec& spec) {
  const Family family = chosen<Family>(spec.family).value();
  if (spec.spikes && family != Family::poisson) {
    throw input_error("[[family={}]]: [[spikes]] are counts, and take [[=poisson]]",
                      name_of(family));
  }
  if (spec.power && family != Family::tweedie)
    throw input_error("[[power]] needs [[family=tweedie]]");
  if (spec.theta && family != Family::negative_binomial)
    throw input_error("[[theta]] needs [[family=negative-binomial]]");
  Link link = chosen<Link>(spec.link).value();
  // Some call the multinomial's link logit.
  if (family == Family::multinomial && link == Link::logit) link = trainer::default_link(family);
  const auto is_taken = [&](Link any) {
    return trainer::takes_link(family, any) && (!spec.spikes || !trainer::has_edge({family, any}));
  };
  if (is_taken(link)) return {family, link, spec.power.value_or(spec.theta.value_or(usual_power))};
  Texts taken = all_names<Link>();
  std::erase_if(taken,
                [&](const std::string& name) { return !is_taken(chosen<Link>(name).value()); });
  throw input_error("[[link={}]]: the {} family takes {}", name_of(link), name_of(family),
                    fmt::join(taken, ", "));
}

void plan_errors(const FitSpec& spec, trainer::FitOptions& fit) {
  fit.spec.estimates_dispersion = spec.dispersion && fit.spec.likelihood.is_discrete();
  fit.replicates = spec.bootstrap.value_or(0);
  fit.robust = spec.robust;
  fit.std_errors =
      spec.std_errors || spec.robust || spec.dispersion || spec.bootstrap || !spec.cluster.empty();
  fit.drops_separated = spec.drop_separated;
  if (spec.diagnostics || spec.no_diagnostics) fit.diagnoses = spec.diagnostics;
  const auto refuse = [](bool is_wrong, std::string_view fault) {
    if (is_wrong) throw input_error("{}", fault);
  };
  const bool has_classes = fit.spec.likelihood.family == Family::multinomial;
  refuse(spec.cluster.size() > 2, "[[cluster]] takes one way or two; a:b is one way of the pairs");
  refuse(spec.spikes && !spec.cluster.empty(),
         "[[cluster]] is not for [[spikes]]; give [[bootstrap]], which weighs whole stretches of "
         "time");
  refuse(has_classes && spec.dispersion,
         "[[dispersion]]: a multinomial model has none; give [[robust]]");
  refuse(spec.drop_separated && (has_classes || spec.spikes),
         "[[drop_separated]] is for a table or an array with one predictor; give an [[alpha]]");
  refuse(spec.diagnostics && spec.spikes, "[[diagnostics]] are for a table or an array");
  refuse(fit.std_errors && !spec.bootstrap && !fit.bounds.empty(),
         "[[std_errors]]: a coefficient at one of its [[bounds]] has none; [[bootstrap]] gives "
         "intervals");
  refuse(fit.std_errors && !spec.bootstrap && fit.spec.lasso() > 0,
         "[[std_errors]]: a lasso's coefficients have none, since it chose them from the same "
         "data; use [[l1_ratio=0]], or [[bootstrap]]");
}

trainer::FitOptions model_options(const FitSpec& spec) {
  trainer::FitOptions fit;
  fit.spec.likelihood = likelihood_of(spec);
  fit.spec.alpha = spec.alpha.value();
  fit.spec.l1_ratio = spec.l1_ratio.value();
  fit.spec.intercept = !spec.no_intercept;
  fit.spec.group_lasso = spec.group_lasso;
  const Family family = fit.spec.likelihood.family;
  fit.estimates_theta = family == Family::negative_binomial && !spec.theta;
  fit.method = chosen<Method>(spec.solver).value();
  fit.tolerance = spec.tol.value();
  fit.seed = spec.seed.value();
  for (const auto& [output, penalty] : spec.output_penalties)
    fit.output_penalties[output] = {penalty.first, penalty.second};
  fit.standardizes = spec.standardize;
  for (const std::string& text : spec.penalty_factor)
    fit.penalty_factors.push_back(syntax::parse_penalty_factor(text).value());
  for (const std::string& text : spec.bounds)
    fit.bounds.push_back(syntax::parse_bounds(text).value());

  if (!fit.bounds.empty() && family == Family::multinomial)
    throw input_error("[[bounds]]: only the differences between classes matter, so they take none");
  if (spec.group_lasso && fit.spec.l1_ratio == 0)
    throw input_error("[[group_lasso]] does nothing with [[l1_ratio=0]]");
  plan_errors(spec, fit);
  if (family == Family::multinomial && names_offsets(spec)) {
    throw input_error(
        "[[offset]] and [[exposure]] would move all classes alike, and so change nothing");
  }
  if (!fit.output_penalties.empty()) refuse_with_output_penalties(fit, "[[output_penalties]]");
  return fit;
}

void plan_hogwild(FitPlan& plan) {
  const FitSpec& spec = plan.spec;
  const auto refuse = [](bool is_given, std::string_view other) {
    if (!is_given) return;
    throw input_error(
        "[[solver=hogwild]] has threads of one process step row by row, and takes no {}; use "
        "[[solver=sgd]]",
        other);
  };
  refuse(spec.compute == "producer", "[[compute=producer]]");
  refuse(plan.device > trainer::Device::cpu, "[[device]] other than [[=cpu]]");
  refuse(spec.minibatch.value_or(1) != 1, "[[minibatch]]");
  refuse(spec.momentum.value_or(0) != 0, "[[momentum]]");
  plan.device = trainer::Device::cpu;
  plan.options.stochastic.may_rest_threads = !spec.threads;
  plan.options.stochastic.minibatch.reset();
}

std::optional<trainer::Sparsity> sparsity_of(const FitSpec& spec) {
  if (spec.top_k && spec.random_k) throw input_error("[[top_k]] excludes [[random_k]]");
  if (!spec.top_k && !spec.random_k) {
    if (spec.no_memory) throw input_error("[[no_memory]] needs [[top_k]] or [[random_k]]");
    return std::nullopt;
  }
  if (spec.solver != "hogwild" && spec.compute != "producer") {
    throw input_error("{} saves nothing here; it needs [[solver=hogwild]] or [[compute=producer]]",
                      spec.top_k ? "[[top_k]]" : "[[random_k]]");
  }
  return trainer::Sparsity{spec.top_k.value_or(spec.random_k.value_or(0)), !spec.top_k,
                           !spec.no_memory};
}

std::optional<data::Dataset> validation_of(const FitSpec& spec) {
  data::Dataset validation{.paths = spec.validation, .labels = spec.validation_labels};
  if (const std::string intervals = spec.validation_intervals.value_or(""); !intervals.empty()) {
    if (!spec.spikes) throw input_error("[[validation_intervals]] needs [[spikes]]");
    validation.spikes.emplace().intervals = intervals;
  }
  if (!validation.paths.empty() || validation.spikes) return validation;
  if (!spec.patience && validation.labels.empty()) return std::nullopt;
  throw input_error("{} needs [[validation]]",
                    validation.labels.empty() ? "[[patience]]" : "[[validation_labels]]");
}

void plan_stochastic(FitPlan& plan) {
  const FitSpec& spec = plan.spec;
  trainer::FitOptions& fit = plan.options;
  if (fit.std_errors) {
    throw input_error(
        "[[std_errors]] need the exact optimum, so use [[solver=auto]] instead of [[={}]]",
        name_of(fit.method));
  }
  if (fit.drops_separated)
    throw input_error(
        "[[solver={}]] cannot tell separated rows, so [[drop_separated]] needs [[solver=auto]]",
        name_of(fit.method));
  if (fit.estimates_theta) {
    throw input_error("[[solver={}]] cannot estimate theta; give [[theta]], or use [[solver=auto]]",
                      name_of(fit.method));
  }
  if (spec.standardize || !spec.penalty_factor.empty() || !spec.bounds.empty()) {
    throw input_error("[[solver={}]] treats all features alike, so {} needs [[solver=auto]]",
                      name_of(fit.method),
                      spec.standardize      ? "[[standardize]]"
                      : spec.bounds.empty() ? "[[penalty_factor]]"
                                            : "[[bounds]]");
  }
  trainer::StochasticOptions& options = fit.stochastic;
  options.step = spec.step;
  options.momentum = spec.momentum;
  options.minibatch = spec.minibatch;
  options.decay = chosen<trainer::Decay>(spec.schedule);
  options.shift = spec.shift;
  options.averages = !spec.no_average;
  options.staleness = spec.staleness.value();
  options.target_loss = spec.target_loss;
  options.patience = spec.patience;
  if (fit.method == Method::hogwild) plan_hogwild(plan);
  if (options.step && options.decay == trainer::Decay::paper) {
    throw input_error(
        "[[schedule=paper]] sets its own steps, so give [[shift]] instead of [[step]]");
  }
  if (options.shift &&
      options.decay.value_or(trainer::usual_decay(fit.method)) == trainer::Decay::constant) {
    throw input_error("[[shift]] needs [[schedule=sqrt]] or [[=paper]]");
  }
  if (options.staleness > 0 && spec.compute != "producer")
    throw input_error("[[staleness]] needs [[compute=producer]]");
  options.sparsity = sparsity_of(spec);
  fit.validation = validation_of(spec);
  if (fit.validation) name_synthetic_family(fit.validation->paths, fit.spec.likelihood.family);
}

void check_formula(const design::Formula& formula, const FitPlan& plan) {
  const FitSpec& spec = plan.spec;
  const auto refuse = [](bool is_wrong, std::string_view fault) {
    if (is_wrong) throw input_error("[[formula]]: {}", fault);
  };
  const bool has_classes = plan.options.spec.likelihood.family == Family::multinomial;
  refuse(!formula.target && spec.target.empty() && !spec.spikes,
         "it needs a target before its ~, or [[target]]");
  refuse(has_classes && !formula.offsets.empty(),
         "an offset would move all classes alike, and so change nothing");
  refuse(!formula.absorbed.empty() && has_classes,
         "absorbed effects need a family with one predictor; write them as C(...)");
  refuse(!formula.absorbed.empty() && trainer::is_stochastic(plan.options.method),
         "absorbed effects need [[solver=auto]]");
  if (!formula.has_smoothing()) return;
  refuse(has_classes, "s, te and re need a family with one predictor; bs serves a multinomial");
  refuse(plan.options.method > Method::newton,
         "s, te and re choose their penalties from Newton's steps, so use [[solver=auto]]");
}

// The formula, and the rule for missing values.
void plan_design(FitPlan& plan) {
  const FitSpec& spec = plan.spec;
  data::Dataset& dataset = plan.feed.dataset;
  trainer::ModelSpec& model = plan.options.spec;
  const bool imputes = spec.missing == "impute";
  dataset.missing = imputes ? data::Missing::drop : chosen<data::Missing>(spec.missing).value();
  if (spec.formula) {
    const design::Formula formula = add_formula(*spec.formula, dataset);
    check_formula(formula, plan);
    model.intercept = (model.intercept && formula.has_intercept) || !formula.absorbed.empty();
  } else if (imputes) {
    dataset.formula.emplace();
  }
  if (!dataset.formula) return;
  dataset.formula->imputes = imputes;
  dataset.formula->allows_intercept = model.intercept;
}

}  // namespace

void fill_model_defaults(FitSpec& spec) {
  if (!spec.family) spec.family = spec.spikes ? "poisson" : "gaussian";
  const Family family = chosen<Family>(spec.family).value();
  if (!spec.link) spec.link = name_of(trainer::default_link(family));
  if (!spec.power && family == Family::tweedie) spec.power = usual_power;
  if (!spec.l1_ratio) spec.l1_ratio = spec.group_lasso ? 1 : 0;
}

FitPlan plan_fit(FitSpec given) {
  FitPlan plan{completed(given)};
  fill_model_defaults(plan.spec);
  const FitSpec& spec = plan.spec;
  data::Dataset& dataset = plan.feed.dataset = dataset_of(spec);
  if (spec.mask && !spec.spikes) throw input_error("[[mask]] needs [[spikes]]");
  plan.options = model_options(spec);
  if (!spec.cluster.empty()) dataset.cluster = spec.cluster[0];
  if (spec.cluster.size() > 1) dataset.second_cluster = spec.cluster[1];
  plan.device = chosen<trainer::Device>(spec.device).value();
  if (spec.cards.value_or(1) > 1 && spec.compute == "producer")
    throw input_error(
        "[[cards]] are the trainer's; with [[compute=producer]] each producer has one");
  if (spec.cards && plan.device != trainer::Device::automatic &&
      plan.device != trainer::Device::cuda)
    throw input_error("[[cards]] needs [[device=cuda]] or [[=auto]]");
  if (trainer::is_stochastic(plan.options.method)) {
    plan_stochastic(plan);
    // Small batches let a shuffle hold more of them in the same memory.
    dataset.batch_bytes = spec.batch_bytes.value_or(mebibyte);
  } else {
    for (const Field& field : fields_of(given)) {
      if (field.group != stochastic_group || !field.is_given()) continue;
      throw input_error("[[{}]] needs [[solver=sgd]], [[=svrg]] or [[=hogwild]]", field.name);
    }
  }
  plan.options.max_passes = spec.max_passes.value_or(usual_passes(plan.options));
  plan_design(plan);
  name_synthetic_family(dataset.paths, plan.options.spec.likelihood.family);
  trainer::FeedOptions& feed = plan.feed.options;
  feed.cache_bytes = spec.cache;
  feed.compute = chosen<trainer::Placement>(spec.compute).value();
  feed.resumes = spec.checkpoint.has_value();
  feed.use = spec.checkpoint ? trainer::DataUse::saved : trainer::DataUse::passes;
  return plan;
}

void name_synthetic_family(Texts& paths, Family family) {
  for (std::string& path : paths) {
    if (path.starts_with("synthetic:") && path.find("family=") == std::string::npos &&
        family != Family::gaussian) {
      path += fmt::format(",family={}", name_of(family));
    }
  }
}

void refuse_with_output_penalties(const trainer::FitOptions& fit, std::string_view field) {
  const auto refuse = [&](bool is_given, std::string_view other) {
    if (is_given)
      throw input_error("{} gives each output a penalty, and takes no {}", field, other);
  };
  refuse(trainer::is_stochastic(fit.method), "stochastic [[solver]]");
  refuse(fit.estimates_theta, "estimate of theta");
  refuse(fit.std_errors, "errors, by [[std_errors]] or [[bootstrap]]");
  refuse(fit.spec.likelihood.family == Family::multinomial, "[[family=multinomial]]");
}

}  // namespace glmfeed::api
