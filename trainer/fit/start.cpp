#include "trainer/fit/start.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace glmfeed::trainer {
namespace {

// How much of the intercept the offsets stand in for.
double offset_share(Likelihood likelihood, const SampleStatistics::Offsets& offsets) {
  const SampleStatistics::Target& seen = offsets.values;
  if (seen.values.empty()) return 0;
  if (has_edge(likelihood)) return likelihood.link == Link::log ? seen.most : seen.least;
  if (likelihood.link == Link::log) return offsets.log_total - std::log(seen.moments.weight);
  return seen.moments.mean();
}

// The probit's and cloglog's curvature changes ever faster toward their tails. Their units are
// such that a separated row's Newton steps move its predictor by more than the convergence test
// trusts, until rounding ends them.
double predictor_unit_at(Likelihood likelihood, double predictor) {
  switch (likelihood.link) {
    case Link::probit:
      return 1.0 / 8;
    case Link::cloglog:
      return 1.0 / 32;
    case Link::logit:
      return 1;
    case Link::log:
      return 1 / std::max({1.0, likelihood.power() - 1, 2 - likelihood.power()});
    case Link::softplus:
      return std::max(1.0, predictor / 4);
    default:
      break;
  }
  if (is_quadratic(likelihood)) return 1;
  const bool has_top = likelihood.family == Family::binomial;
  return (has_top ? std::min(predictor, 1 - predictor) : std::abs(predictor)) / 4;
}

void choose_classes(Problem& problem, const Histogram& all_rows) {
  const std::vector<Histogram::Bin> bins = all_rows.bins();
  std::vector<double>& coefficients = problem.outputs.emplace_back().null_coefficients;
  coefficients.resize(problem.size());
  for (size_t k = 0; k < bins.size() && problem.spec.intercept; ++k) {
    coefficients[k * problem.run_size()] = std::log(bins[k].weight / bins[0].weight);
  }
  problem.predictor_unit = 0.5;  // One class may rise while another falls.
}

}  // namespace

double typical_predictor(Likelihood likelihood, const SampleStatistics::Target& target,
                         Coding coding) {
  const double mean = coding(target.moments.mean());
  const double predictor = predictor_at(likelihood.link, mean);
  if (std::isfinite(predictor)) return predictor;
  // A Gaussian target's mean may lie outside the link's range.
  const double size = std::max(-target.least, target.most);
  return predictor_at(likelihood.link, size > 0 && likelihood.power() == 0 ? size : 0.5);
}

void choose_outputs(Problem& problem, const SampleStatistics& statistics, const Targets& targets,
                    const Histogram& all_rows) {
  const Likelihood likelihood = problem.spec.likelihood;
  problem.classes = targets.classes();
  if (!problem.classes.empty()) return choose_classes(problem, all_rows);
  const std::vector<SampleStatistics::Target> all_seen = statistics.targets();
  for (int64_t target = 0; target < std::ssize(all_seen); ++target) {
    const SampleStatistics::Target& seen = all_seen[target];
    if (problem.design.history() != nullptr && seen.most == 0) continue;
    const Coding coding = targets.coding(target);
    const double first = coding(seen.values[0]);
    const bool at_edge = first == 0 || (first == 1 && likelihood.family == Family::binomial);
    if (seen.values.size() == 1 && at_edge && problem.spec.intercept && !is_quadratic(likelihood)) {
      throw input_error(
          "{} is {} in every row, so a {} model has no optimum{}", targets.name(target),
          printable(targets.spelling(target, seen.values[0]), 40), name_of(likelihood.family),
          likelihood.family == Family::binomial ? " with only one class" : "");
    }
    const double predictor = typical_predictor(likelihood, seen, coding);
    const double unit = predictor_unit_at(likelihood, predictor);
    problem.predictor_unit =
        problem.outputs.empty() ? unit : std::min(problem.predictor_unit, unit);
    Output& output =
        problem.outputs.emplace_back(Output{target, coding, std::vector<double>(problem.size())});
    if (problem.spec.intercept) {
      output.null_coefficients[0] = predictor - offset_share(likelihood, statistics.offsets());
    }
  }
}

}  // namespace glmfeed::trainer
