#include "trainer/infer/spread.hpp"

#include <algorithm>
#include <numeric>

#include "trainer/infer/inference.hpp"
#include "trainer/model/estimates.hpp"
#include "trainer/solve/scaled_cholesky.hpp"

namespace glmfeed::trainer {
namespace {

// A model file stays within about 50 MB for a whole covariance, and 200 MB for that of its curves.
constexpr int64_t max_whole_covariance = int64_t{1} << 21U;
constexpr int64_t max_block_covariance = int64_t{1} << 23U;
// Absorbed effects that span a term leave it only rounding errors, which are below this.
constexpr double least_tested_freedom = 1e-9;

// The whole covariance if it is small, and otherwise that within each curve and filter.
std::vector<std::pair<int64_t, int64_t>> blocks_to_keep(const Model& model,
                                                        const design::Design& design,
                                                        bool is_whole) {
  const auto values_of = [&](int64_t size) {
    return std::ssize(model.coef) * size * (size + 1) / 2;
  };
  const int64_t size = design.reported_features + 1;
  if (design.used_columns() != nullptr) return {};
  if (is_whole && size < max_whole_covariance && values_of(size) <= max_whole_covariance)
    return {{0, size}};
  std::vector<std::pair<int64_t, int64_t>> blocks;
  int64_t values = 0;
  for (const design::Term& term : design.terms()) {
    const bool is_filter = design.history() != nullptr && term.levels == 0;
    const int64_t width = !term.curves.empty() ? term.width : is_filter ? term.group_size : 0;
    for (int64_t j = term.first; width > 0 && j < term.first + term.size; j += width) {
      blocks.emplace_back(j + 1, width);
      values += values_of(width);
    }
  }
  if (values > max_block_covariance) blocks.clear();
  return blocks;
}

// The places among the spread's positions of those from `first` on.
std::vector<int64_t> places_of(const Spread& spread, int64_t first, int64_t size) {
  std::vector<int64_t> places;
  auto found = std::ranges::lower_bound(spread.positions, first);
  for (; found != spread.positions.end() && *found < first + size; ++found)
    places.push_back(found - spread.positions.begin());
  return places;
}

void append_block(const Spread& spread, int64_t first, int64_t size, std::vector<double>& values) {
  const std::vector<int64_t> places = places_of(spread, first, size);
  const Eigen::MatrixXd known = spread.covariance(places);
  const auto start = std::ssize(values);
  values.resize(start + size * (size + 1) / 2);
  for (int64_t i = 0; i < known.rows(); ++i) {
    const int64_t a = spread.positions[places[i]] - first;
    for (int64_t j = 0; j <= i; ++j)
      values[start + a * (a + 1) / 2 + spread.positions[places[j]] - first] = known(j, i);
  }
}

bool is_curve(const design::Design& design, const TermFit& fit) {
  return std::ranges::any_of(design.terms(), [&](const design::Term& term) {
    return term.first == fit.first && !term.curves.empty();
  });
}

// Tests that some features have a coefficient of 0 in every run. Under its own penalty, a term's
// statistic is a weighted sum of chi-squares, of which Satterthwaite's rule matches two moments.
void test_features(const Model& model, const Problem& problem, size_t k, const Spread& spread,
                   bool has_prior, TermFit& term) {
  std::vector<int64_t> places;
  Vector estimates;
  const int64_t run_size = problem.design.reported_features + 1;
  for (int64_t run = 0; run < problem.runs(); ++run) {
    for (const int64_t place : places_of(spread, run * run_size + 1 + term.first, term.size)) {
      places.push_back(place);
      estimates.push_back(model.coef[k + run][spread.positions[place] - run * run_size - 1]);
    }
  }
  term.statistic = term.test_dof = term.p_value = NAN;
  const int64_t draws = std::min(spread.clusters, spread.replicates);
  if (places.empty() || std::ssize(places) >= draws) return;
  const Eigen::MatrixXd covariance = spread.covariance(places);
  const ScaledCholesky factor(covariance, covariance.diagonal().unaryExpr(&inverse_root), 1e-11);
  Vector solved = estimates;
  factor.solve_in_place(solved.data());
  double mean = 0;
  for (int64_t j = 0; j < factor.size(); ++j) mean += factor.skips(j) ? 0 : 1;
  term.test_dof = mean;
  if (has_prior && spread.own_prior) {
    // Even if the term has no effect, its estimate picks up some of the other random effects.
    Eigen::MatrixXd shares = covariance - spread.own_prior(places);
    factor.solve_columns(shares, {});
    mean = shares.trace();
    if (!(mean > least_tested_freedom)) {
      term.test_dof = NAN;
      return;
    }
    const double squares = shares.cwiseProduct(shares.transpose()).sum();
    term.test_dof = mean * mean / squares;
    // The fit chose a curve's smoothness too, for which Wood (2013) counts these degrees of
    // freedom.
    if (is_curve(problem.design, term)) term.test_dof = mean = 2 * mean - squares;
  }
  const double ratio = dot(estimates, solved) / mean;
  term.statistic = model.spec.has_dispersion() ? ratio : ratio * term.test_dof;
  // A covariance from few draws is too small in some directions, which Hotelling's T² allows for.
  const bool are_few = places.size() > 1 && (spread.replicates < INT64_MAX ||
                                             5 * term.test_dof > static_cast<double>(draws));
  const double rest = static_cast<double>(draws) - term.test_dof;
  term.p_value = are_few ? f_tail(ratio * rest / static_cast<double>(draws - 1), term.test_dof,
                                  std::min(rest, model.test_dof(k)))
                         : f_tail(ratio, term.test_dof, model.test_dof(k));
}

// A Wald test is far too sure of an excitation that rests on a few spikes. Where a rate is e^b
// times its null value, the likelihood ratio is only 2 (b - 1 + e^-b) / b² times Wald's statistic,
// which is b² times the spikes.
double allowing_for_few_spikes(const Model& model, size_t k, const TermFit& filter) {
  constexpr double many_spikes = 10;
  const data::Basis& basis = model.spikes.value().basis;
  double peak = 0;
  for (int64_t lag = 1; lag <= basis.lags; ++lag) {
    peak = std::max(peak, std::inner_product(basis.at_lag(lag), basis.at_lag(lag) + basis.functions,
                                             &model.coef[k][filter.first], 0.0));
  }
  const double wald = filter.statistic * (model.spec.has_dispersion() ? filter.test_dof : 1);
  if (peak < 1 || !(wald < many_spikes * peak * peak)) return filter.p_value;
  const double ratio = 2 * (peak + std::expm1(-peak)) / (peak * peak) * wald / filter.test_dof;
  return std::max(filter.p_value, f_tail(ratio, filter.test_dof, model.test_dof(k)));
}

}  // namespace

void clear_errors(Model& model) {
  model.std_errors.clear();
  model.intercept_std_errors.clear();
  model.covariance = {};
  model.coupling_p_values.clear();
}

void record_spread(Model& model, const Problem& problem, size_t k, const Spread& spread) {
  const int64_t run_size = problem.design.reported_features + 1;
  if (k == 0) model.covariance.blocks = blocks_to_keep(model, problem.design, spread.is_whole);
  for (int64_t start = 0; start < std::ssize(spread.variances); start += run_size) {
    Vector errors(run_size);
    std::ranges::transform(std::span(spread.variances).subspan(start, run_size), errors.begin(),
                           [](double variance) { return variance < 0 ? 0 : std::sqrt(variance); });
    model.intercept_std_errors.push_back(errors[0]);
    model.std_errors.emplace_back(errors.begin() + 1, errors.end());
    if (model.covariance.blocks.empty()) continue;
    std::vector<double>& values = model.covariance.values.emplace_back();
    for (const auto& [first, size] : model.covariance.blocks)
      append_block(spread, start + first, size, values);
    if (problem.design.absorbs() && model.covariance.blocks[0].first == 0) values[0] = NAN;
  }
  if (problem.spec.has_lasso() || !model.bounds.empty()) return;
  for (size_t t = 0; !model.terms.empty() && t < model.terms[k].size(); ++t) {
    TermFit& term = model.terms[k][t];
    test_features(model, problem, k, spread, !term.penalties.empty(), term);
    for (int64_t run = 1; run < problem.runs(); ++run) {  // One test covers all classes.
      TermFit& same = model.terms[run][t];
      std::tie(same.statistic, same.test_dof, same.p_value) =
          std::tie(term.statistic, term.test_dof, term.p_value);
    }
  }
  const design::Term* history = problem.design.history();
  if (history == nullptr || history->size == 0) return;
  std::vector<double>& p_values = model.coupling_p_values.emplace_back();
  for (TermFit filter{.size = history->group_size}; filter.first < history->size;
       filter.first += filter.size) {
    test_features(model, problem, k, spread, false, filter);
    p_values.push_back(allowing_for_few_spikes(model, k, filter));
  }
}

// Nearly every unit depends on its own past, and counting those would loosen the threshold.
void control_false_discoveries(Model& model) {
  std::vector<double> between_units;
  for (size_t k = 0; k < model.coupling_p_values.size(); ++k) {
    for (size_t n = 0; const std::string& source : model.spikes.value().units) {
      between_units.push_back(source == model.outputs[k] ? NAN : model.coupling_p_values[k][n]);
      ++n;
    }
  }
  model.coupling_q_values = model.coupling_p_values;
  const std::vector<double> adjusted = q_values(between_units);
  for (auto next = adjusted.begin(); std::vector<double> & own : model.coupling_q_values) {
    for (double& value : own) value = *next++;
  }
}

void keep_weaker_coupling_tests(Model& model, const std::vector<std::vector<double>>& classical) {
  model.coupling_p_values.resize(std::min(model.coupling_p_values.size(), classical.size()));
  for (size_t k = 0; k < model.coupling_p_values.size(); ++k) {
    for (size_t n = 0; double& own : model.coupling_p_values[k])
      own = std::max(own, classical[k][n++]);
  }
  control_false_discoveries(model);
}

}  // namespace glmfeed::trainer
