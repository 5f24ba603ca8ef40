#include "cli/model_flags.hpp"

namespace glmfeed::cli {
namespace {

int64_t usual_passes(const trainer::FitOptions& fit) {
  if (!trainer::is_stochastic(fit.method)) return trainer::FitOptions().max_passes;
  const bool ends_itself =
      fit.method == trainer::Method::svrg || fit.stochastic.patience || fit.stochastic.target_loss;
  return ends_itself ? 200 : 20;
}

// OUTPUT=ALPHA,L1_RATIO
std::pair<std::string, trainer::PenaltySpec> parse_output_penalty(const std::string& given) {
  const size_t mark = given.rfind('=');
  const size_t comma = given.find(',', mark);
  const auto number = [&](size_t after, size_t end) {
    return comma == std::string::npos
               ? -1
               : parse_real(given.substr(after + 1, end - after - 1)).value_or(-1);
  };
  const trainer::PenaltySpec penalty{number(mark, comma), number(comma, given.size())};
  if (penalty.alpha < 0 || penalty.l1_ratio < 0 || penalty.l1_ratio > 1) {
    throw input_error(
        "--output-penalties {}: the value must be OUTPUT=ALPHA,L1_RATIO, such as 7=0.01,0", given);
  }
  return {given.substr(0, mark), penalty};
}

}  // namespace

void refuse_with_output_penalties(const trainer::FitOptions& fit, std::string_view flag) {
  const std::array<std::pair<std::string_view, bool>, 4> others{
      {{"stochastic --solver", trainer::is_stochastic(fit.method)},
       {"estimate of theta", fit.estimates_theta},
       {"--std-errors", fit.std_errors},
       {"--family multinomial", fit.spec.likelihood.family == trainer::Family::multinomial}}};
  for (const auto& [other, is_given] : others) {
    if (is_given) throw input_error("{} gives each output a penalty, and takes no {}", flag, other);
  }
}

void name_synthetic_family(std::vector<std::string>& paths, trainer::Family family) {
  for (std::string& path : paths) {
    if (path.starts_with("synthetic:") && path.find("family=") == std::string::npos &&
        family != trainer::Family::gaussian) {
      path += fmt::format(",family={}", name_of(family));
    }
  }
}

void ModelFlags::add_to(const Flags& flags) {
  command_.session.dataset.batch_bytes = 0;  // To tell whether it is given.
  add_model_flags(flags.group("Model"));
  add_solver_flags(flags.group("Solver"));
  stochastic_.add_to(flags.group("Stochastic solvers"));
}

void ModelFlags::add_model_flags(Flags flags) {
  trainer::FitOptions& fit = command_.fit;
  flags.choice<trainer::Family>("--family", family_, "Default gaussian, or poisson for spikes");
  const std::string links = fmt::format("{}", fmt::join(all_names<trainer::Link>(), ", "));
  flags.parsed("--link", "NAME", link_,
               "Default identity for gaussian, logit for binomial, else log: " + links,
               "one of " + links, [](const std::string& given) {
                 return from_name<trainer::Link>(given == "exp" ? "log" : given);
               });
  flags.real("--power", "P", power_, "Of the mean in a tweedie's variance (default 1.5)",
             "from 1 to 10, or 0", trainer::is_tweedie_power);
  flags.real("--theta", "T", theta_,
             "A negative-binomial's variance is mu + mu^2/theta (default: estimated)", "above 0",
             [](double theta) { return theta > 0; });
  flags.real("--alpha", "A", fit.spec.alpha, "The strength of the penalty (default 0)", "from 0",
             [](double alpha) { return alpha >= 0; });
  flags.real("--l1-ratio", "R", l1_ratio_, "Its share of lasso: 0 is ridge (default), 1 is lasso",
             "from 0 to 1", [](double ratio) { return ratio >= 0 && ratio <= 1; });
  flags.each("--output-penalties", "OUTPUT=A,R",
             "An alpha and l1-ratio for one output; repeat it for more",
             [&fit](const std::string& given) {
               const auto [output, penalty] = parse_output_penalty(given);
               fit.output_penalties[output] = penalty;
             });
  flags.flag(
      "--group-lasso", fit.spec.group_lasso,
      "A lasso that keeps or drops each category or source whole (--l1-ratio defaults to 1)");
  flags.flag("--no-intercept", fit.spec.intercept, "Fit no intercept", false);
  flags.flag("--std-errors", fit.std_errors, "Add standard errors, tests, dispersion and AIC");
  flags.flag("--robust", fit.robust, "The same with robust (HC0) standard errors");
}

void ModelFlags::add_solver_flags(Flags flags) {
  trainer::FitOptions& fit = command_.fit;
  flags.choice<trainer::Method>("--solver", fit.method, "The method");
  flags.real("--tol", "T", fit.tolerance, "The relative objective gap to reach (default 1e-8)",
             "above 0", [](double tolerance) { return tolerance > 0; });
  flags.count("--max-passes", max_passes_, 1, max_count,
              "Stop after this many (default 1000; stochastic solvers 20 or 200)");
  flags.count("--seed", fit.seed, 0, max_count,
              "Picks the sample that a fit starts from, and the shuffle");
  flags.choice<trainer::Device>("--device", command_.device, "The back end");
  flags.choice<trainer::Placement>("--compute", command_.session.feed.compute,
                                   "Where the sums over rows are taken");
}

trainer::Likelihood ModelFlags::resolve_likelihood() const {
  const bool has_spikes = command_.session.dataset.spikes.has_value();
  const trainer::Family family =
      family_.value_or(has_spikes ? trainer::Family::poisson : trainer::Family::gaussian);
  if (has_spikes && family != trainer::Family::poisson) {
    throw input_error("--family {}: --spikes are counts, and take poisson", name_of(family));
  }
  if (power_ && family != trainer::Family::tweedie)
    throw input_error("--power needs --family tweedie");
  if (theta_ && family != trainer::Family::negative_binomial) {
    throw input_error("--theta needs --family negative-binomial");
  }
  // Some call the multinomial's link logit.
  const bool is_own =
      !link_ || (family == trainer::Family::multinomial && link_ == trainer::Link::logit);
  const trainer::Link link =
      is_own ? trainer::default_link(family) : link_.value_or(trainer::Link::log);
  const auto is_taken = [&](trainer::Link any) {
    return trainer::takes_link(family, any) && (!has_spikes || !trainer::has_edge({family, any}));
  };
  if (is_taken(link)) return {family, link, power_.value_or(theta_.value_or(1.5))};
  std::vector<std::string> taken = all_names<trainer::Link>();
  std::erase_if(taken, [&](const std::string& name) {
    return !is_taken(from_name<trainer::Link>(name).value_or(link));
  });
  throw input_error("--link {}: the {} family takes {}", name_of(link), name_of(family),
                    fmt::join(taken, ", "));
}

void ModelFlags::resolve() {
  trainer::FitOptions& fit = command_.fit;
  trainer::ModelSpec& spec = fit.spec;
  data::Dataset& dataset = command_.session.dataset;
  spec.likelihood = resolve_likelihood();
  const trainer::Family family = spec.likelihood.family;
  fit.estimates_theta = family == trainer::Family::negative_binomial && !theta_;
  spec.l1_ratio = l1_ratio_.value_or(spec.group_lasso ? 1 : 0);
  if (spec.group_lasso && spec.l1_ratio == 0) {
    throw input_error("--group-lasso does nothing with --l1-ratio 0");
  }
  fit.std_errors = fit.std_errors || fit.robust;
  if (fit.std_errors && spec.lasso() > 0) {
    throw input_error(
        "--std-errors: a lasso's coefficients have none, since it chose them from the same data; "
        "use --l1-ratio 0");
  }
  if (family == trainer::Family::multinomial &&
      !(dataset.offset.empty() && dataset.exposure.empty())) {
    throw input_error(
        "--offset and --exposure would move all classes alike, and so change nothing");
  }
  if (!fit.output_penalties.empty()) refuse_with_output_penalties(fit, "--output-penalties");
  stochastic_.resolve();
  fit.max_passes = max_passes_.value_or(usual_passes(fit));
  // Small batches let a shuffle mix more of them in the same memory.
  if (dataset.batch_bytes == 0) {
    dataset.batch_bytes =
        trainer::is_stochastic(fit.method) ? mebibyte : data::Dataset().batch_bytes;
  }
  name_synthetic_family(dataset.paths, family);
  if (fit.validation) name_synthetic_family(fit.validation->paths, family);
}

}  // namespace glmfeed::cli
