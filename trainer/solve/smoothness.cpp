// With A for the Hessian plus the penalty's P, and q for the least value of the quadratic model,
// the criterion to minimize is
//
//     V = weight q / dispersion + log |A| / 2 - log |P| / 2
//
// where |P| leaves out the eigenvalues that are 0. An unknown dispersion is profiled out. The steps
// are Newton's in the strengths' logarithms, with Gilmour, Thompson and Cullis's average
// information for the second derivatives.
#include "trainer/solve/smoothness.hpp"

#include <Eigen/Cholesky>
#include <numeric>

#include "trainer/solve/solver.hpp"
#include "trainer/solve/working_model.hpp"

namespace glmfeed::trainer {
namespace {

constexpr int max_reml_steps = 60;
constexpr double longest_log_step = 5;
// A strength stays between making all features' penalties this share of their curvature,
constexpr double least_penalty_share = 1e-7;
// and this multiple of it.
constexpr double most_penalty_share = 1e6;

// The roughness times some coefficients, within a vector for all.
Vector roughness_times(const SmoothPenalty& smooth, const Vector& coefficients) {
  const auto& [weights, square] = *smooth.roughness;
  const int64_t size = smooth.size();
  Vector product(coefficients.size());
  const double* own = &coefficients[smooth.first];
  for (int64_t j = 0; j < size; ++j) {
    product[smooth.first + j] = square.empty()
                                    ? weights[j] * own[j]
                                    : std::inner_product(own, own + size, &square[j * size], 0.0);
  }
  return product;
}

// A sum of squares whose mean over so many rows estimates the dispersion.
struct Squares {
  double squares = 0;
  double rows = 0;
};

// Where nearly all of a Tweedie target is 0, Pearson's statistic rests on the few other rows, and
// collapses as soon as a curve follows them. The deviance does not, and its expectation is at most
// 2 / (power - 1) times the dispersion for each row above 0. That bounds the dispersion from below.
Squares squares_for_dispersion(const SmoothnessSums& sums, double power) {
  const Squares pearson{sums.pearson.value_or(0), static_cast<double>(sums.curvature.rows)};
  if (power <= 1 || power >= 2) return pearson;
  const Squares deviance{2 * sums.at_coefficients.loss,
                         2 / (power - 1) * sums.positive_share * pearson.rows};
  return deviance.squares * pearson.rows > pearson.squares * deviance.rows ? deviance : pearson;
}

class Reml {
 public:
  Reml(const SmoothnessSums& sums, const Penalty& penalty, const SolverThreads& threads)
      : sums_(sums), penalty_(penalty), model_(sums.curvature, problem_, threads) {
    for (int64_t a = 0; a < problem_.size(); ++a) {
      is_free_.push_back(penalty.is_free(a) && !penalty.is_at_kink(coefficients_, a) &&
                         !penalty.is_at_bound(coefficients_, a));
    }
    is_off_bounds_ = is_free_;
    Vector strengths = penalty.smoothness();
    for (size_t i = 0; i < smooths_.size(); ++i) {
      const SmoothPenalty& smooth = smooths_[i];
      // A monotone smooth gets the strength that it would without its bounds.
      for (int64_t a = smooth.first; a < smooth.first + smooth.size(); ++a)
        is_free_[a] = penalty.is_free(a);
      if (!smooth.fixed_strength) add_parameter(i, strengths[i]);
    }
    penalty_.set_smoothness(std::move(strengths));
  }

  // Returns what the criterion has gained, in units of the mean loss.
  double minimize(double least_gain) {
    if (parameters_.empty()) return 0;
    is_free_ = model_.factor(penalty_, is_free_);
    double value = criterion();
    const double first_value = value;
    for (int round = 0; round < max_reml_steps && std::isfinite(value); ++round) {
      const auto [step, gain] = newton_step();
      if (gain * dispersion_ <= least_gain * weight_ && step.lpNorm<Eigen::Infinity>() < 1) break;
      const Vector start = penalty_.smoothness();
      double next = infinity;
      // Toward a straight line the criterion levels off, and only its slope still shows the way.
      const double most = value + 1e-9;
      for (double length = 1; !(next <= most) && length > 0.01; length /= 3) {
        penalty_.set_smoothness(moved(start, length * step));
        next = model_.factor(penalty_, is_free_) == is_free_ ? criterion() : infinity;
      }
      if (!(next <= most)) {
        penalty_.set_smoothness(start);
        break;
      }
      value = next;
    }
    return (first_value - value) * dispersion_ / weight_;
  }

  [[nodiscard]] const Vector& strengths() const { return penalty_.smoothness(); }

  // The trace of A⁻¹ times the Hessian, over each term's coefficients that are free to move.
  Vector freedom_at(const Vector& strengths) {
    penalty_.set_smoothness(strengths);
    const std::vector<bool> is_kept = model_.factor(penalty_, is_off_bounds_);
    model_.invert(problem_.spec.has_ridge() ? 0 : smooths_[0].first);
    Vector shares(is_kept.begin(), is_kept.end());
    for (int64_t a = 0; a < problem_.size(); ++a) {
      if (const double ridge = penalty_.ridge_on(a); ridge > 0)
        shares[a] -= ridge * model_.inverse(a, a);
    }
    penalty_.for_each_square_entry(
        [&](int64_t a, int64_t b, double value) { shares[a] -= value * model_.inverse(a, b); });
    Vector freedom;
    for (const design::Term& term : problem_.design.terms()) {
      const auto own = std::span(shares).subspan(1 + term.first, term.size);
      freedom.push_back(std::max(0.0, std::reduce(own.begin(), own.end())));
    }
    // Absorbed levels may stand in for the intercept, which is counted apart from the terms.
    if (problem_.design.absorbs() && problem_.spec.intercept && !is_kept[0]) --freedom.back();
    return freedom;
  }

 private:
  // A strength that is chosen, with its range.
  struct Parameter {
    size_t smooth = 0;
    double least = 0;
    double most = 0;
  };

  // The start balances the penalties with the curvatures.
  void add_parameter(size_t i, double& strength) {
    const SmoothPenalty& smooth = smooths_[i];
    const auto& [weights, square] = *smooth.roughness;
    const double* diagonal = &model_.diagonal()[smooth.first];
    const double curvature =
        std::reduce(diagonal, diagonal + smooth.size()) / static_cast<double>(smooth.size());
    Vector logarithms;
    for (const double weight : weights) {
      if (weight > 0) logarithms.push_back(std::log(curvature / weight));
    }
    if (!(curvature > 0) || logarithms.empty()) {  // No row has this level.
      strength = 1;
      return;
    }
    const auto [least, most] = std::ranges::minmax(logarithms);
    // A square that dwarfs the curvature would drown the straight line in its rounding.
    const Parameter& own =
        parameters_.emplace_back(Parameter{i, least_penalty_share * std::exp(least),
                                           square.empty() ? most_penalty_share * std::exp(most)
                                                          : std::exp(least) / least_penalty_share});
    const double mean =
        std::reduce(logarithms.begin(), logarithms.end()) / static_cast<double>(logarithms.size());
    if (!(strength > 0)) strength = std::exp(mean) / 10;
    strength = std::clamp(strength, own.least, own.most);
  }

  [[nodiscard]] Vector moved(Vector strengths, const Eigen::VectorXd& step) const {
    for (int64_t k = 0; const auto& [i, least, most] : parameters_)
      strengths[i] = std::clamp(strengths[i] * std::exp(step[k++]), least, most);
    return strengths;
  }

  // Calls `visit(a, share)` for each eigenvalue of P that a smooth has a share in.
  void for_each_share(size_t i, const auto& visit) const {
    const auto& [weights, square] = *smooths_[i].roughness;
    for (int64_t a = smooths_[i].first; const double weight : weights) {
      if (weight > 0 && strengths()[i] > 0 && is_free_[a])
        visit(a, square.empty() ? strengths()[i] * weight / penalty_.ridge_on(a) : 1);
      ++a;
    }
  }

  // V less a constant, for the penalty that was factored last.
  double criterion() {
    const Vector gradient = penalty_.with_lasso_slope(
        coefficients_, penalty_.smooth_gradient(
                           coefficients_, scaled(1 / weight_, sums_.at_coefficients.gradient)));
    const Vector step = model_.solve(gradient);
    optimum_ = coefficients_;
    add_scaled(optimum_, -1, step);
    const double change = penalty_.value(coefficients_) - dot(gradient, step) / 2;
    double determinants = model_.log_determinant();
    auto unpenalized = static_cast<double>(std::ranges::count(is_free_, true));
    for (size_t i = 0; i < smooths_.size(); ++i) {
      const bool is_square = !smooths_[i].roughness->square.empty();
      for_each_share(i, [&](int64_t a, double share) {
        determinants -= share * std::log(is_square ? strengths()[i] : penalty_.ridge_on(a));
        unpenalized -= share;
      });
    }
    if (!sums_.pearson) return weight_ * change + determinants / 2;
    // Far from the optimum, the quadratic model can promise more than there is to gain.
    const double least_share = is_quadratic(problem_.spec.likelihood) ? 1e-13 : 0.05;
    const double gained = std::max(2 * weight_ * change / spread_.squares, least_share - 1);
    const double rows = std::max(1.0, spread_.rows - std::round(unpenalized));
    dispersion_ = spread_.squares * (1 + gained) / rows;
    return rows / 2 * std::log1p(gained) + determinants / 2;
  }

  // The trace of A⁻¹ times a smooth's penalty.
  [[nodiscard]] double trace_of(size_t i) const {
    const SmoothPenalty& smooth = smooths_[i];
    const auto& [weights, square] = *smooth.roughness;
    double sum = 0;
    for (int64_t j = 0; j < smooth.size(); ++j) {
      const int64_t a = smooth.first + j;
      if (square.empty()) sum += weights[j] * model_.inverse(a, a);
      for (int64_t k = 0; k < smooth.size() && !square.empty(); ++k)
        sum += square[j * smooth.size() + k] * model_.inverse(a, smooth.first + k);
    }
    return strengths()[i] * sum;
  }

  // The step in the strengths' logarithms, and what it should gain.
  std::pair<Eigen::VectorXd, double> newton_step() {
    model_.invert(smooths_[0].first);
    const int64_t count = std::ssize(parameters_);
    const double precision = weight_ / dispersion_;
    Eigen::VectorXd slopes(count);
    Eigen::MatrixXd information(count, count);
    for (int64_t k = 0; k < count; ++k) {
      const size_t i = parameters_[k].smooth;
      const Vector pull = scaled(strengths()[i], roughness_times(smooths_[i], optimum_));
      double rank = 0;
      Vector spread = scaled(-1, model_.solve(pull));  // It becomes (P⁺ - A⁻¹) times the pull.
      for_each_share(i, [&](int64_t a, double share) {
        rank += share;
        if (smooths_[i].roughness->square.empty()) spread[a] += share * optimum_[a];
      });
      for (int64_t j = 0; j < smooths_[i].size() && !smooths_[i].roughness->square.empty(); ++j)
        spread[smooths_[i].first + j] += optimum_[smooths_[i].first + j];
      slopes[k] = (precision * dot(pull, optimum_) + trace_of(i) - rank) / 2;
      for (int64_t l = 0; l <= k; ++l) {
        const size_t other = parameters_[l].smooth;
        information(k, l) = precision * strengths()[other] *
                            dot(roughness_times(smooths_[other], optimum_), spread) / 2;
      }
    }
    for (int64_t k = 0; const auto& [i, least, most] : parameters_) {
      // The damping keeps a step short where the criterion is nearly straight.
      information(k, k) =
          std::max(information(k, k), 0.0) + std::abs(slopes[k]) / longest_log_step + 1e-8;
      if (slopes[k] > 0 ? strengths()[i] <= least : strengths()[i] >= most)
        information(k, k) = 1e30;
      ++k;
    }
    Eigen::VectorXd step = -information.ldlt().solve(slopes);
    step /= std::max(1.0, step.lpNorm<Eigen::Infinity>() / longest_log_step);
    return {step, -slopes.dot(step) / 2};
  }

  const SmoothnessSums& sums_;
  Penalty penalty_;
  const Problem& problem_ = penalty_.problem();
  const std::vector<SmoothPenalty>& smooths_ = problem_.by_feature->smooths;
  const Vector& coefficients_ = sums_.coefficients;
  double weight_ = sums_.curvature.weight;
  Squares spread_ = squares_for_dispersion(sums_, problem_.spec.likelihood.power());
  WorkingModel model_;
  std::vector<bool> is_free_;
  std::vector<bool> is_off_bounds_;
  std::vector<Parameter> parameters_;
  Vector optimum_;  // Of the quadratic model, as of the last criterion.
  double dispersion_ = 1;
};

}  // namespace

SmoothnessChoice choose_smoothness(const SmoothnessSums& sums, const Penalty& penalty,
                                   double tolerance, bool may_move, const SolverThreads& threads) {
  if (!is_finite(sums.curvature.values)) throw overflow_error();
  Reml reml(sums, penalty, threads);
  const double least_gain = tolerance * sums.at_coefficients.loss / sums.curvature.weight;
  SmoothnessChoice choice{reml.strengths()};
  const bool is_new =
      choice.strengths != penalty.smoothness() && std::ranges::count(penalty.smoothness(), 0.0) > 0;
  const bool has_gained = may_move && reml.minimize(least_gain / 30) > least_gain;
  choice.strengths = is_new || has_gained ? reml.strengths() : penalty.smoothness();
  choice.freedom = reml.freedom_at(choice.strengths);
  return choice;
}

}  // namespace glmfeed::trainer
